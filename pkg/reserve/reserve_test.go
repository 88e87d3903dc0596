package reserve

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func wantSize(t *testing.T, path string, want int64) {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() != want {
		t.Errorf("the file has %d bytes, want %d", info.Size(), want)
	}
}

func fill(t *testing.T, reserve *File) {
	t.Helper()
	if err := reserve.Fill(); err != nil {
		t.Fatal(err)
	}
}

func TestAReserveIsReleasedInStepsAndFilledAgain(t *testing.T) {
	const size = 2*stepBytes + 1
	path := filepath.Join(t.TempDir(), "reserve")
	reserve := New(path, size)
	if reserve.Release() {
		t.Error("a reserve that was never filled released room")
	}
	fill(t, reserve)
	for _, want := range []int64{stepBytes + 1, 1, 0} {
		if !reserve.Release() {
			t.Fatalf("nothing was released on the way to %d bytes", want)
		}
		wantSize(t, path, want)
	}
	if reserve.Release() {
		t.Error("an empty reserve released room")
	}
	fill(t, reserve)
	wantSize(t, path, size)
}

func TestAReserveAdoptsTheFileOfAnEarlierProcess(t *testing.T) {
	const size = 3 * stepBytes
	path := filepath.Join(t.TempDir(), "reserve")
	fill(t, New(path, size))

	// A process that starts on a full disk cannot fill its reserve, but can still release it.
	if !New(path, size).Release() {
		t.Error("nothing was released")
	}
	wantSize(t, path, size-stepBytes)
	fill(t, New(path, size))
	wantSize(t, path, size)
}

func TestIsDiskFull(t *testing.T) {
	for errno, want := range map[syscall.Errno]bool{syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EIO: false} {
		if got := IsDiskFull(&fs.PathError{Op: "write", Path: "file", Err: errno}); got != want {
			t.Errorf("IsDiskFull(%v) = %v, want %v", errno, got, want)
		}
	}
}
