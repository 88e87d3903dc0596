package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// fakeWorker has a turn that ends only when the drain is cut short, unless it is idle.
type fakeWorker struct {
	events  chan<- string
	isIdle  bool
	problem error
}

func (w fakeWorker) Run(ctx, hurry context.Context) error {
	<-ctx.Done()
	w.events <- "draining"
	if !w.isIdle {
		<-hurry.Done()
	}
	w.events <- "drained"
	return nil
}

func (w fakeWorker) Check(context.Context) error           { return w.problem }
func (fakeWorker) Readiness(context.Context) bus.Readiness { return bus.Readiness{} }

// process is a daemon with a real embedded store and bus, around a fake gateway and a fake worker.
type process struct {
	Daemon
	t      *testing.T
	events chan string
	shared *Resources
}

func newProcess(t *testing.T, worker fakeWorker) *process {
	settings, err := config.Load(map[string]string{
		"SHIM_DATA_DIR":  testenv.Dir(t),
		"SHIM_LISTEN":    "127.0.0.1:0",
		"SHIM_LOG_LEVEL": "error",
	})
	testenv.Must(t, err)
	p := &process{t: t, events: make(chan string, 10)}
	worker.events = p.events
	p.Daemon = Daemon{Name: "test", Settings: settings, Agents: []string{"claude"}}
	p.NewWorkers = func(_ *config.Settings, shared *Resources, _ []string, _ bool) (map[string]Worker, error) {
		p.shared = shared
		return map[string]Worker{"claude": worker}, nil
	}
	p.NewGateway = func(_ *config.Settings, shared *Resources) (*Gateway, error) {
		return &Gateway{
			Handler:      http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "gateway") }),
			LocalHandler: http.NotFoundHandler(),
			Check:        shared.Backend.Check,
			RunErrands:   func(context.Context) {},
			Stop: func() {
				p.events <- fmt.Sprint("gateway stopped, backend error: ", shared.Backend.Check(context.Background()))
			},
		}, nil
	}
	return p
}

// start returns the process's URL once it takes calls.
func (p *process) start(ctx context.Context) string {
	p.OnStarted = func(_ context.Context, address string, _ map[string]Worker) { p.events <- "http://" + address }
	go func() { p.events <- fmt.Sprint("exited, error: ", p.Run(ctx)) }()
	url := <-p.events
	if !strings.HasPrefix(url, "http://") {
		p.t.Fatal(url)
	}
	return url
}

func (p *process) wantEvents(events ...string) {
	p.t.Helper()
	for _, want := range events {
		if got := <-p.events; got != want {
			p.t.Fatalf("got the event %q, want %q", got, want)
		}
	}
}

func wantPage(t *testing.T, url, want string) {
	t.Helper()
	response, err := http.Get(url)
	testenv.Must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), want) {
		t.Errorf("%s gave %s, want %s", url, body, want)
	}
}

func interruptSelf(t *testing.T) {
	self, err := os.FindProcess(os.Getpid())
	testenv.Must(t, err)
	testenv.Must(t, self.Signal(os.Interrupt))
}

func TestTheGatewayServesUntilTheWorkersHaveDrained(t *testing.T) {
	p := newProcess(t, fakeWorker{problem: errors.New("the disk is full")})
	url := p.start(t.Context())
	wantPage(t, url+"/readyz", `"ok"`)
	for path, want := range map[string]string{"/load/codex": `{"jobs":0}`, "/metrics": `agentshim_queue_depth{agent="codex"} 0`} {
		p.wantMetrics(path, want)
	}

	interruptSelf(t)
	p.wantEvents("draining")
	wantPage(t, url+"/mcp", "gateway")

	interruptSelf(t)
	p.wantEvents("drained", "gateway stopped, backend error: <nil>", "exited, error: <nil>")
	if store.IsHeld(p.Settings.StoreFile()) {
		t.Error("the store is still locked")
	}
}

func (p *process) wantMetrics(path, want string) {
	p.t.Helper()
	shared := *p.shared
	shared.Metrics = telemetry.NewMetrics(p.Settings.Agents()) // The process has registered its gauges already.
	response := httptest.NewRecorder()
	p.metricsHandler(&shared).ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	if !strings.Contains(response.Body.String(), want) {
		p.t.Errorf("%s lacks %s", path, want)
	}
}

func TestAWorkersProbeReportsItsProblem(t *testing.T) {
	p := newProcess(t, fakeWorker{isIdle: true, problem: job.Errorf(job.StoreError, "the disk is full")})
	p.NewGateway = nil
	ctx, stop := context.WithCancel(t.Context())
	url := p.start(ctx)
	wantPage(t, url+"/readyz", `"reason":"the disk is full"`)
	wantPage(t, url+"/mcp", "not found")
	stop()
	p.wantEvents("draining", "drained", "exited, error: <nil>")
}

func TestAnEngineHoldsTheDataFolderUntilItIsAskedToStop(t *testing.T) {
	p := newProcess(t, fakeWorker{isIdle: true})
	p.OnDemand = true
	p.start(t.Context())
	if err := p.Run(t.Context()); !errors.Is(err, store.ErrInUse) {
		t.Errorf("a second engine gave %v", err)
	}
	testenv.Must(t, engine.Stop(t.Context(), p.Settings, engine.IfIdle))
	p.wantEvents("draining", "drained", "gateway stopped, backend error: <nil>", "exited, error: <nil>")
}
