package engine

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/store"
)

// TestMain also plays the engine that spawn starts, which exits at once with the code in SHIM_TEST_EXIT.
func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{"engine", "run"}) {
		code, _ := strconv.Atoi(os.Getenv("SHIM_TEST_EXIT"))
		fmt.Println("exiting with", code)
		os.Exit(code)
	}
	goleak.VerifyTestMain(m)
}

func newSettings(t *testing.T) *config.Settings {
	settings, err := config.Load(map[string]string{"SHIM_DATA_DIR": testenv.Dir(t)})
	testenv.Must(t, err)
	return settings
}

// echoOptions describe an idle `serve` that answers with the request's folder, browser mark and body.
func echoOptions(settings *config.Settings, version string) HostOptions {
	echo := func(w http.ResponseWriter, r *http.Request) {
		origin, _ := api.DecodeOrigin(r.Header.Get(api.OriginHeader))
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s|%s|%s|%s", version, origin.Folder, r.Header.Get(api.BrowserHeader), body)
	}
	return HostOptions{Settings: settings, Version: version, Handler: http.HandlerFunc(echo), HasJobs: func() bool { return false }}
}

func listen(t *testing.T, options HostOptions) *Host {
	host, err := Listen(options)
	testenv.Must(t, err)
	t.Cleanup(host.Close)
	return host
}

// newTransport returns the transport of a client of v2.0.0, which starts engines in this process.
func newTransport(t *testing.T, settings *config.Settings) *Transport {
	transport, err := NewTransport(settings, "v2.0.0", api.Origin{Folder: "/project"})
	testenv.Must(t, err)
	transport.start = func() error {
		listen(t, echoOptions(settings, "v2.0.0"))
		return nil
	}
	return transport
}

func wantEcho(t *testing.T, transport *Transport, want string) {
	t.Helper()
	response, err := (&http.Client{Transport: transport}).Post(URL, "text/plain", strings.NewReader("hello"))
	testenv.Must(t, err)
	defer response.Body.Close()
	if got, _ := io.ReadAll(response.Body); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARequestStartsAnEngineEvenInALongPath(t *testing.T) {
	settings := newSettings(t)
	settings.DataDir = filepath.Join(settings.DataDir, strings.Repeat("long", 30))
	wantEcho(t, newTransport(t, settings), "v2.0.0|/project||hello")
}

func TestARequestThatAnOldEngineTurnsAwayGoesToItsSuccessor(t *testing.T) {
	settings := newSettings(t)
	options := echoOptions(settings, "v1.0.0")
	options.StopProcess = func() {}
	listen(t, options)
	wantEcho(t, newTransport(t, settings), "v2.0.0|/project||hello")
}

func TestARequestThatAnEngineHasReadIsNotRepeated(t *testing.T) {
	settings := newSettings(t)
	options := echoOptions(settings, "v2.0.0")
	options.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	listen(t, options)
	if _, err := (&http.Client{Transport: newTransport(t, settings)}).Post(URL, "text/plain", strings.NewReader("hello")); err == nil {
		t.Error("another engine got the request")
	}
}

func TestOnlyTheKeyOpensTheSocket(t *testing.T) {
	settings := newSettings(t)
	host := listen(t, echoOptions(settings, "v2.0.0"))
	for _, file := range []string{host.address.Socket, addressFile(settings)} {
		info, err := os.Stat(file)
		testenv.Must(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has the mode %v", file, info.Mode())
		}
	}
	testenv.Write(t, addressFile(settings), fmt.Sprintf(`{"socket":%q,"key":"stale"}`, host.address.Socket))
	if _, err := QueryStatus(t.Context(), settings); !errors.Is(err, ErrNotRunning) {
		t.Errorf("a stale key gave %v", err)
	}
}

func TestTheRelayMarksABrowsersRequest(t *testing.T) {
	response := httptest.NewRecorder()
	request := httptest.NewRequest(http.MethodPost, "/api/overview", strings.NewReader("hello"))
	request.Header.Set("Connection", api.BrowserHeader) // A proxy drops the headers that are named here.
	BrowserRelay(newTransport(t, newSettings(t)), 100).ServeHTTP(response, request)
	if got := response.Body.String(); got != "v2.0.0|/project|true|hello" {
		t.Errorf("got %q", got)
	}
}

func TestStopSaysWhyAnEngineStays(t *testing.T) {
	wantRefusal := func(settings *config.Settings, mode StopMode, want string) {
		t.Helper()
		if err := Stop(t.Context(), settings, mode); !errors.Is(err, store.ErrInUse) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	serve := echoOptions(newSettings(t), "v2.0.0")
	listen(t, serve)
	wantRefusal(serve.Settings, EvenIfBusy, "`agentshim serve` (process")

	busy := echoOptions(newSettings(t), "v2.0.0")
	busy.HasJobs = func() bool { return true }
	busy.StopProcess = func() {}
	listen(t, busy)
	wantRefusal(busy.Settings, IfIdle, "engine stop --now")
	testenv.Must(t, Stop(t.Context(), busy.Settings, EvenIfBusy))
	if err := Stop(t.Context(), busy.Settings, IfIdle); !errors.Is(err, ErrNotRunning) {
		t.Errorf("a stopped engine gave %v", err)
	}
}

func TestAFailedStartQuotesOnlyItsOwnLinesOfTheLog(t *testing.T) {
	for code, want := range map[int]string{2: "the engine did not start: exiting with 2", ExitLocked: "<nil>"} {
		settings := newSettings(t)
		settings.Env["SHIM_TEST_EXIT"] = strconv.Itoa(code)
		testenv.Write(t, logFile(settings), "an earlier engine's line\n")
		exited, err := spawn(settings)
		testenv.Must(t, err)
		if got := fmt.Sprint(<-exited); got != want {
			t.Errorf("exit code %d gave %q, want %q", code, got, want)
		}
	}
}

func TestAnEngineInheritsNoSecretAndNoAddress(t *testing.T) {
	settings := &config.Settings{DataDir: "/data", Env: map[string]string{}}
	for _, name := range []string{
		"HOME", "OTEL_SERVICE_NAME", "SHIM_IDLE_S",
		"PATH", "OPENAI_API_KEY", "SHIM_DATA_DIR", "SHIM_GIT_TOKEN", "SHIM_LISTEN", "SHIM_OIDC_ISSUER", "SHIM_REDIS_URL", "SHIM_TOKEN",
	} {
		settings.Env[name] = "x"
	}
	got := slices.Sorted(slices.Values(engineEnvironment(settings)))
	want := []string{"HOME=x", "OTEL_SERVICE_NAME=x", "SHIM_AGENTS_FILE=", "SHIM_DATA_DIR=/data", "SHIM_IDLE_S=x", "SHIM_STATE_FILE="}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheConsolesRelayReachesNoneOfTheOperatorsCommands(t *testing.T) {
	settings := newSettings(t)
	options := echoOptions(settings, "v2.0.0")
	options.Maintenance = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) })
	listen(t, options)

	response, err := SendMaintenance(t.Context(), settings, "backup")
	testenv.Must(t, err)
	defer response.Body.Close()
	if got, _ := io.ReadAll(response.Body); string(got) != "backup" {
		t.Errorf("the operator got %q, want the command's answer", got)
	}
	for _, path := range []string{controlPrefix + "backup", stopPath, statusPath} {
		answer := httptest.NewRecorder()
		BrowserRelay(newTransport(t, settings), 1024).ServeHTTP(answer, httptest.NewRequest(http.MethodPost, path, nil))
		if answer.Code != http.StatusNotFound {
			t.Errorf("a browser got %d for %s, want 404", answer.Code, path)
		}
	}
}
