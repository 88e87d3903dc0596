package httpio

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/service"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pipeServer is a real HTTP server on connections in memory, which work with a test's fake time.
type pipeServer struct {
	t           *testing.T
	memory      *budget.Budget
	connections chan net.Conn
	// ended receives a value when a handler has returned.
	ended chan struct{}
}

func (s *pipeServer) Accept() (net.Conn, error) {
	if connection, ok := <-s.connections; ok {
		return connection, nil
	}
	return nil, net.ErrClosed
}

func (s *pipeServer) Close() error {
	close(s.connections)
	return nil
}

func (s *pipeServer) Addr() net.Addr { return &net.UnixAddr{} }

func newPipeServer(t *testing.T, handler http.HandlerFunc) *pipeServer {
	s := &pipeServer{t: t, memory: budget.New(512 << 20), connections: make(chan net.Conn), ended: make(chan struct{}, 1)}
	settings := &config.Settings{Limits: config.Limits{MaxBodyBytes: 16 << 20}}
	metered := Meter(s.memory, settings, handler)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { s.ended <- struct{}{} }()
		metered.ServeHTTP(w, r.WithContext(WithConnection(r.Context(), service.Connection{Caller: &service.Caller{ID: "ann"}})))
	})}
	go func() { _ = server.Serve(s) }()
	t.Cleanup(func() {
		testenv.Must(t, server.Close())
		time.Sleep(time.Second) // the server lingers before it closes a connection with an unread body
	})
	return s
}

// send begins a request, and reads nothing.
func (s *pipeServer) send(header, body string) net.Conn {
	client, server := net.Pipe()
	s.t.Cleanup(func() { _ = client.Close() })
	s.connections <- server
	go func() { _, _ = fmt.Fprintf(client, "POST / HTTP/1.1\r\nHost: test\r\n%s\r\n\r\n%s", header, body) }()
	synctest.Wait()
	return client
}

// needAllMemory makes another caller wait for all of the memory, and returns how long that took.
func (s *pipeServer) needAllMemory(reserve func(context.Context, *budget.Call) error) time.Duration {
	ctx, call, err := s.memory.Admit(s.t.Context(), "bob")
	testenv.Must(s.t, err)
	defer call.End()
	start := time.Now()
	testenv.Must(s.t, reserve(ctx, call))
	return time.Since(start)
}

func allWork(ctx context.Context, call *budget.Call) error { return call.ReserveRequest(ctx, 1<<40) }

func allUploads(ctx context.Context, call *budget.Call) error {
	_, err := call.ReserveUpload(ctx, 1<<40)
	return err
}

func sendLargeReply(w http.ResponseWriter, r *http.Request) {
	if _, err := budget.Reserve(r.Context(), 8<<20); err == nil {
		_, _ = w.Write(make([]byte, 1<<20))
	}
}

func wantAbout(t *testing.T, got, want time.Duration) {
	t.Helper()
	if got < want || got > want+2*time.Second {
		t.Errorf("it took %v, want a little over %v", got, want)
	}
}

func readResponse(t *testing.T, client net.Conn) (int, string) {
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	testenv.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(body)
}

func TestAStalledReaderIsCutOff(t *testing.T) {
	t.Run("late if it harms nobody", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newPipeServer(t, sendLargeReply)
			start := time.Now()
			s.send("Content-Length: 0", "")
			<-s.ended
			wantAbout(t, time.Since(start), maxStall)
		})
	})
	t.Run("soon if another call needs its memory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newPipeServer(t, sendLargeReply)
			s.send("Content-Length: 0", "")
			wantAbout(t, s.needAllMemory(allWork), patience)
		})
	})
}

func TestASlowReaderThatKeepsUpIsNotCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newPipeServer(t, sendLargeReply)
		client := s.send("Content-Length: 0", "")
		go func() {
			for err := error(nil); err == nil; _, err = io.CopyN(io.Discard, client, leastRate) {
				time.Sleep(time.Second)
			}
		}()
		wantAbout(t, s.needAllMemory(allWork), (1<<20)/leastRate*time.Second)
		testenv.Must(t, client.Close())
	})
}

func TestASenderWhoDripsIsCutOffOnceItIsInTheWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newPipeServer(t, func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
		client := s.send("Content-Length: 1000000", "{")
		go func() {
			for err := error(nil); err == nil; _, err = io.WriteString(client, " ") {
				time.Sleep(100 * time.Millisecond)
			}
		}()
		wantAbout(t, s.needAllMemory(allWork), 0)
		wantAbout(t, s.needAllMemory(allUploads), patience)
		if status, _ := readResponse(t, client); status != http.StatusRequestTimeout {
			t.Errorf("the status is %d", status)
		}
	})
}

func TestBodies(t *testing.T) {
	chunked := func(text string) string { return fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(text), text) }
	values := "[" + strings.Repeat("{},", maxValues/valuesPerObject) + "0]"
	commas := `"\"` + strings.Repeat(",", 2*maxValues) + `"`
	for name, test := range map[string]struct {
		header, body string
		status       int
		want         string
	}{
		"a short one of unknown length": {"Transfer-Encoding: chunked", chunked("short"), 200, "5"},
		"a long one of unknown length":  {"Transfer-Encoding: chunked", chunked(strings.Repeat("x", 100_000)), 200, "100000"},
		"too many values":               {fmt.Sprint("Content-Length: ", len(values)), values, 413, "JSON values"},
		"commas in a string":            {fmt.Sprint("Content-Length: ", len(commas)), commas, 200, fmt.Sprint(len(commas))},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newPipeServer(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(TakeBody(r))) })
				status, body := readResponse(t, s.send(test.header, test.body))
				if status != test.status || !strings.Contains(body, test.want) || s.memory.InUse() != 0 {
					t.Errorf("got %d %q, with %d bytes still in use", status, body, s.memory.InUse())
				}
			})
		})
	}
}
