package shell

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
)

func TestACommandKeepsItsStreamsAndItsExitCode(t *testing.T) {
	turn := newLaptop(t).begin(job.Edit)
	spec := turn.spec(`cat; seq 200000; printf '%s\xff' "$1" >&2; exit 7`)
	spec.Args = append(spec.Args, "name", "not UTF-8: \xfe")
	var stdout, stderr strings.Builder
	err := process.Run(t.Context(), spec, strings.NewReader("input\n"), &stdout, &stderr)
	if code := process.ExitCode(err); code != 7 || !strings.HasPrefix(stdout.String(), "input\n1\n") {
		t.Errorf("the exit code is %d, and the output begins with %.20q", code, stdout.String())
	}
	equal(t, stdout.String()[stdout.Len()-8:], "\n200000\n")
	equal(t, stderr.String(), "not UTF-8: \xfe\xff")
	_, err = turn.try("kill -TERM $$")
	equal(t, fmt.Sprint(process.ExitCode(err)), "143")
	turn.works("kill -TERM 1; kill -KILL 1; kill -SEGV 1; ! cat /proc/1/environ; ! kill -0 " + fmt.Sprint(os.Getpid()))
}

// isRunning reports whether a process has that text in its command line.
func isRunning(text string) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.HasPrefix(string(line), "sleep\x00"+text) {
			return true
		}
	}
	return false
}

func TestWhatACommandLeavesRunsUntilTheTurnEnds(t *testing.T) {
	turn := newLaptop(t).begin(job.Edit)
	left := fmt.Sprint("301.", os.Getpid())
	killed := fmt.Sprint("302.", os.Getpid())
	turn.works("(trap '' TERM; sleep " + left + " &) >/dev/null 2>&1")

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- process.Run(ctx, turn.spec("set -m; sleep "+killed+" & wait"), nil, io.Discard, io.Discard)
	}()
	testenv.Eventually(t, 10*time.Second, "both run", func() bool { return isRunning(left) && isRunning(killed) })
	cancel()
	<-done
	testenv.Eventually(t, 10*time.Second, "a command ends with its client", func() bool { return !isRunning(killed) })
	if !isRunning(left) || turn.shell.Memory() == 0 {
		t.Error("what an earlier command left has ended too")
	}
	turn.end()
	if isRunning(left) {
		t.Error("a process has outlived its turn")
	}
	turn.fails("true", "between turns")
}

func serveText(t *testing.T, text string) (port string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }))
	t.Cleanup(server.Close)
	return fmt.Sprint(server.Listener.Addr().(*net.TCPAddr).Port)
}

func TestCommandsReachOnlyThePortsThatAreAllowed(t *testing.T) {
	l := newLaptop(t)
	allowed := serveText(t, "allowed")
	other := serveText(t, "other")
	l.env["SHIM_NETWORK_ALLOW"] = allowed
	const curl = "curl -fsS --max-time 10 "
	const viaProxy = curl + `--noproxy '' --proxy "$HTTP_PROXY" `

	turn := l.begin(job.Edit)
	for _, command := range []string{curl, viaProxy, viaProxy + "--proxytunnel "} {
		equal(t, turn.works(command+"localhost:"+allowed), "allowed")
		turn.fails(command + "127.0.0.1:" + other)
	}
	holds(t, turn.end(), "SHIM_NETWORK_ALLOW=localhost:"+other)

	reading := l.begin(job.Read)
	reading.fails(curl+"localhost:"+allowed, "the turn's permission is read")
	reading.fails(viaProxy + "localhost:" + allowed)
}

func TestCommandsConnectOnlyToSocketsInWritableFolders(t *testing.T) {
	l := newLaptop(t)
	serve := func(dir string) string {
		listener, err := net.Listen("unix", filepath.Join(dir, "s"))
		testenv.Must(t, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler()}}
		server.Start()
		t.Cleanup(server.Close)
		return listener.Addr().String()
	}
	daemon := serve(l.home)
	inTmp := serve(testenv.Dir(t))
	named := serve(testenv.DirOutsideTmp(t))
	own := serve(l.dir)
	l.env["SHIM_WRITE_PATHS"] = named
	const curl = "curl -sS localhost --unix-socket "

	turn := l.begin(job.Edit)
	turn.works(curl + own)
	turn.works(curl + named)
	turn.fails(curl+daemon, "connect to "+daemon, "SHIM_WRITE_PATHS="+daemon)
	turn.fails("ln -s " + daemon + " link; " + curl + "link")
	turn.fails(curl + inTmp)
	turn.fails(turn.shell.Program() + " true")
}
