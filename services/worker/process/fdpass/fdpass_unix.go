//go:build unix

package fdpass

import (
	"errors"
	"os"
	"syscall"
)

// SocketPair returns two connected sockets, both closed on exec. The local one does not block, so
// closing it ends a read. The remote one blocks, as a child process expects.
func SocketPair() (local, remote *os.File, err error) {
	syscall.ForkLock.RLock() // no child may start before the sockets are marked
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	if err := syscall.SetNonblock(ends[0], true); err != nil {
		return nil, nil, errors.Join(err, syscall.Close(ends[0]), syscall.Close(ends[1]))
	}
	return os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket"), nil
}

// Send passes copies of the file descriptors in one message.
func Send(socket *os.File, descriptors ...int) error {
	return syscall.Sendmsg(int(socket.Fd()), []byte{0}, syscall.UnixRights(descriptors...), nil, 0)
}

// Receive waits for one message of up to limit file descriptors. It returns none once the other end has closed.
// They are closed on exec. Only on Linux are they marked as they arrive, so elsewhere the caller must start no process meanwhile.
func Receive(socket *os.File, limit int) ([]int, error) {
	const descriptorBytes = 4
	control := make([]byte, syscall.CmsgSpace(descriptorBytes*limit))
	size, err := receiveControl(socket, control)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	for _, descriptor := range descriptors {
		syscall.CloseOnExec(descriptor)
	}
	return descriptors, err
}

// receiveControl waits for a message on a socket that may or may not block, and returns the size of its control data.
func receiveControl(socket *os.File, control []byte) (int, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var size int
	var receiveErr error
	err = raw.Read(func(fd uintptr) (done bool) {
		for {
			_, size, _, _, receiveErr = syscall.Recvmsg(int(fd), make([]byte, 1), control, receiveFlags)
			if !errors.Is(receiveErr, syscall.EINTR) {
				return !errors.Is(receiveErr, syscall.EAGAIN)
			}
		}
	})
	if err != nil {
		return 0, err
	}
	return size, receiveErr
}
