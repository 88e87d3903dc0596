//go:build !linux

package container

import (
	"errors"
	"io"
	"net"
	"os"
)

var errNotLinux = errors.New("a sandbox container needs Linux: unset SHIM_SANDBOX_SOCKET")

func checkContainer(Endpoint) error { return errNotLinux }
func killOthers() (gone bool)       { return false }
func canWrite(string) bool          { return false }
func inheritedSettings() string     { return "" }
func removeLeftovers() error        { return errNotLinux }
func removeAttributes(string) error { return errNotLinux }

func openChannel(*net.UnixConn, []*os.File) (io.ReadWriteCloser, error) { return nil, errNotLinux }
func receiveFiles(*net.UnixConn) ([]*os.File, error)                    { return nil, errNotLinux }
