package container

import (
	"bytes"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// Role is what a container is for. The values are the containers' names in the chart.
type Role string

// The roles.
const (
	RoleSandbox Role = "sandbox"
	RoleTools   Role = "tools"
)

// Endpoint is one container's server.
type Endpoint struct {
	Role Role
	// Socket is the pod's SHIM_SANDBOX_SOCKET.
	Socket  string
	Folders Folders
}

// address is an abstract socket's. Unlike a file, an agent can neither delete nor replace that while the server lives.
func (e Endpoint) address() *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: "@" + e.Socket + "-" + string(e.Role)}
}

// writable returns a folder that only this container and the worker can write or read.
func (e Endpoint) writable() string {
	if e.Role == RoleTools {
		return e.Folders.Tools()
	}
	return e.Folders.Temp()
}

const (
	handshakeTimeout = 10 * time.Second
	maxMessageBytes  = 64
)

var errWrongPeer = errors.New("the other end of the socket does not share the data folder")

// Any process of the pod can reach an abstract socket. So each side has the other read a new secret from a folder that they share.

// challenge fails unless the peer can read a new file in dir.
func challenge(peer *net.UnixConn, dir string) error {
	name := rand.Text()
	secret := []byte(rand.Text())
	file := filepath.Join(dir, name)
	if err := os.WriteFile(file, secret, 0o600); err != nil {
		return err
	}
	defer os.Remove(file)
	if _, err := peer.Write([]byte(name)); err != nil {
		return err
	}
	answer, err := readMessage(peer)
	if err == nil && !bytes.Equal(answer, secret) {
		return errWrongPeer
	}
	return err
}

// answer is the peer's side of challenge. It gives away nothing but a file that has such a name and size.
func answer(peer *net.UnixConn, dir string) error {
	name, err := readMessage(peer)
	if err != nil {
		return err
	}
	if len(name) != len(rand.Text()) || bytes.ContainsRune(name, '/') {
		return errWrongPeer
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := disk.OpenToRead(root, string(name))
	if err != nil {
		return errors.Join(errWrongPeer, err)
	}
	defer file.Close()
	secret := make([]byte, len(name))
	if _, err := file.Read(secret); err != nil {
		return err
	}
	_, err = peer.Write(secret)
	return err
}

func readMessage(peer *net.UnixConn) ([]byte, error) {
	message := make([]byte, maxMessageBytes)
	n, err := peer.Read(message)
	if err != nil {
		return nil, err
	}
	return message[:n], nil
}

// shakeHands takes the two steps in order, within a time limit.
func shakeHands(peer *net.UnixConn, dir string, first, second func(*net.UnixConn, string) error) error {
	if err := peer.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if err := first(peer, dir); err != nil {
		return err
	}
	if err := second(peer, dir); err != nil {
		return err
	}
	return peer.SetDeadline(time.Time{})
}
