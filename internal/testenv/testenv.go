// Package testenv finds and starts the real programs that the tests and the benchmarks use.
package testenv

import (
	"errors"
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"time"
)

// T is the part of testing.TB that is needed here, so that a command can provide it too.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Must ends the test if there is an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Root returns a path in the repository.
func Root(elements ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, elements...)...)
}

// Need returns path, or ends the test if nothing is there.
func Need(t T, path string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s is missing: run `make helpers`", path)
	}
	return path
}

// Program returns the path of a program that `make helpers` has fetched or built.
func Program(t T, name string) string { return Need(t, Root(".cache", "bin", name)) }

// Dir makes a folder that is deleted at the end. Its path is short, and free of links.
func Dir(t T) string {
	dir, err := os.MkdirTemp("", "shimtest")
	Must(t, err)
	t.Cleanup(func() {
		_ = exec.Command("chmod", "-R", "u+rwX", dir).Run() // RemoveAll says if this mattered
		Must(t, os.RemoveAll(dir))
	})
	dir, err = filepath.EvalSymlinks(dir)
	Must(t, err)
	return dir
}

// Write writes a file, with the folders above it.
func Write(t T, path, content string) {
	t.Helper()
	Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

// Eventually waits for a condition that no event announces.
func Eventually(t T, within time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(within); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("after %v, still waiting until %s", within, what)
		}
	}
}

var lastPort = struct {
	sync.Mutex
	number int
}{number: 10000 + os.Getpid()%20*1000}

// FreeAddress returns a loopback address that nothing listens on. Its port lies below those that
// the system gives to outgoing connections, so it stays free while its server restarts.
func FreeAddress() string {
	lastPort.Lock()
	defer lastPort.Unlock()
	for {
		lastPort.number++
		address := "127.0.0.1:" + strconv.Itoa(lastPort.number)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

// SeedRapid makes property tests repeatable, unless -rapid.seed asks for another run.
func SeedRapid(t T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		Must(t, flag.Set("rapid.seed", "1"))
	}
}

// DeployProgram returns the path of a program that `make test-deploy` has fetched.
func DeployProgram(t T, name string) string { return Need(t, Root(".cache", "deploy", "bin", name)) }
