// Package testenv finds and starts the real programs that the tests and the benchmarks use.
package testenv

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// T is the part of testing.TB that this package needs. Commands such as the benchmarks implement it too.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Must fails the test at once if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Root joins the elements to the path of the repository's top folder.
func Root(elements ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, elements...)...)
}

// Need returns path, and fails the test if nothing exists there.
func Need(t T, path string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s is missing: run `make helpers`", path)
	}
	return path
}

// Program returns the path of a program that `make helpers` has fetched or built.
func Program(t T, name string) string { return Need(t, Root(".cache", "bin", name)) }

// Dir makes a temporary folder that is deleted when the test ends. Its path is short and has no symbolic links.
func Dir(t T) string { return DirIn(t, "") }

// DirOutsideTmp is Dir for what a sandbox has to deny. In /tmp, the sandbox's own /tmp would hide it in any case.
func DirOutsideTmp(t T) string { return DirIn(t, "/var/tmp") }

// DirIn is Dir in a parent folder, which is the system's temporary folder if it is empty.
func DirIn(t T, parent string) string {
	dir, err := os.MkdirTemp(parent, "shimtest")
	Must(t, err)
	t.Cleanup(func() {
		// A test may leave read-only folders behind. If chmod cannot change them, RemoveAll reports it.
		_ = exec.Command("chmod", "-R", "u+rwX", dir).Run()
		Must(t, os.RemoveAll(dir))
	})
	dir, err = filepath.EvalSymlinks(dir)
	Must(t, err)
	return dir
}

// Write writes a file, and creates the folders above it.
func Write(t T, path, content string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o644))
}

// Eventually polls until holds returns true, and fails the test if that does not happen in time.
// Use it only for a condition that no event announces. The text what completes "still waiting until".
func Eventually(t T, within time.Duration, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(within)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("after %v, still waiting until %s", within, what)
		}
		time.Sleep(10 * time.Millisecond)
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
