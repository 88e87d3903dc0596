package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/pkg/config"
)

// pathArgument is global, so that it stays at one address while the supervisor's code reads it.
var pathArgument [unix.PathMax]byte

// chmodCall describes fchmodat(dir, path, 0o640) as if this process had called it.
func chmodCall(dir *os.File, path string) *notification {
	copy(pathArgument[:], path+"\x00")
	address := uintptr(unsafe.Pointer(&pathArgument))
	return &notification{
		pid:       uint32(os.Getpid()),
		call:      unix.SYS_FCHMODAT,
		arguments: [6]uint64{uint64(dir.Fd()), uint64(address), 0o640},
	}
}

func TestTheSupervisorChangesOnlyFilesInWritableFolders(t *testing.T) {
	root := config.RealPath(t.TempDir())
	inside := filepath.Join(root, "work")
	outside := filepath.Join(root, "work-other")
	must(t, os.Mkdir(inside, 0o700))
	must(t, os.WriteFile(filepath.Join(inside, "file"), nil, 0o600))
	must(t, os.WriteFile(outside, nil, 0o600))
	must(t, os.Symlink(outside, filepath.Join(inside, "link")))
	dir, err := os.Open(inside)
	must(t, err)
	defer dir.Close()

	within := newAreas(Rules{Write: []string{inside}, Read: []string{root}}, nil)
	for path, want := range map[string]error{
		"file":          nil,
		"":              unix.ENOENT,
		"link":          unix.EACCES,
		"../work-other": unix.EACCES,
		outside:         unix.EACCES,
	} {
		n := chmodCall(dir, path)
		if err := supervisedCalls()[n.call].carryOut(n, within); !errors.Is(err, want) {
			t.Errorf("chmod of %q gave %v, want %v", path, err, want)
		}
	}
	for path, want := range map[string]os.FileMode{filepath.Join(inside, "file"): 0o640, outside: 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode() != want {
			t.Errorf("%s has the mode %v, want %v", path, info.Mode(), want)
		}
	}
}

func TestProcSelfMeansTheCallerAndNotTheSupervisor(t *testing.T) {
	from := caller{dir: "/proc/7"}
	const want = "/proc/7/fd/3"
	if got := from.resolve(from.cwd(), "/proc/self/fd/3"); got != want {
		t.Errorf("resolve() = %q, want %q", got, want)
	}
}
