//go:build unix

package fdpass

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAFileArrivesClosedOnExecAndThenTheEnd(t *testing.T) {
	local, remote, err := SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	defer local.Close()
	go func() {
		defer remote.Close()
		if err := Send(remote, int(os.Stderr.Fd())); err != nil {
			t.Errorf("Send() failed: %v", err)
		}
	}()
	descriptors, err := Receive(local, 2)
	if err != nil || len(descriptors) != 1 {
		t.Fatalf("Receive() = %v, %v; want one descriptor", descriptors, err)
	}
	defer unix.Close(descriptors[0])
	if flags, err := unix.FcntlInt(uintptr(descriptors[0]), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC == 0 {
		t.Errorf("the descriptor has the flags %d (%v), want FD_CLOEXEC", flags, err)
	}
	if descriptors, err := Receive(local, 2); err != nil || len(descriptors) != 0 {
		t.Errorf("after the close, Receive() = %v, %v; want nothing", descriptors, err)
	}
}
