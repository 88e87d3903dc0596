package uploadpack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Stream is a server that is reached by a program or a socket. The function makes one connection, sends all of input,
// and copies what the server says until that hangs up.
type Stream func(ctx context.Context, protocol string, input io.Reader, output io.Writer) error

// Exchange implements Server. Each connection begins with the advertisement, so that is skipped before a response.
func (connect Stream) Exchange(ctx context.Context, protocol string, request []byte, response io.Writer) error {
	input := request
	if request == nil {
		input = []byte(flush) // It says that we want nothing.
	}
	output, sending := io.Pipe()
	var connection errgroup.Group
	connection.Go(func() error {
		defer sending.Close()
		return connect(ctx, protocol, bytes.NewReader(input), sending)
	})
	copied, err := copyResponse(response, output, request == nil)
	_ = output.Close() // This ends the connection too.
	hungUp := connection.Wait()
	if copied > 0 {
		// In version 0 a server fails when its client leaves in mid-negotiation. A client sees if a response was cut short.
		return cmp.Or(err, context.Cause(ctx))
	}
	return cmp.Or(hungUp, err)
}

func copyResponse(response io.Writer, output io.Reader, isAdvertisement bool) (int64, error) {
	if !isAdvertisement {
		if err := eachPacket(output, func(string) {}); err != nil {
			return 0, err
		}
		return io.Copy(response, output)
	}
	// Nothing is written until the server has spoken, so that the caller can still report a failure.
	first := make([]byte, 1)
	if _, err := io.ReadFull(output, first); err != nil {
		return 0, errPacket
	}
	service := packet("# service=git-upload-pack\n") + flush
	return io.Copy(response, io.MultiReader(strings.NewReader(service), bytes.NewReader(first), output))
}

// Daemon returns the server at a git:// address.
func Daemon(address *url.URL) Stream {
	return func(ctx context.Context, protocol string, input io.Reader, output io.Writer) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "9418")))
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		greeting := "git-upload-pack " + pathOf(address) + "\x00host=" + address.Host + "\x00"
		if protocol != "" {
			greeting += "\x00" + protocol + "\x00"
		}
		var sent errgroup.Group
		sent.Go(func() error {
			_, err := io.Copy(conn, io.MultiReader(strings.NewReader(packet(greeting)), input))
			return errors.Join(err, conn.(*net.TCPConn).CloseWrite())
		})
		_, err = io.Copy(output, conn)
		_ = conn.Close() // This ends the sending too.
		return cmp.Or(err, sent.Wait())
	}
}

// pathOf returns the path as git sends it, which for /~user/app is relative to that user's home.
func pathOf(address *url.URL) string {
	if strings.HasPrefix(address.Path, "/~") {
		return address.Path[1:]
	}
	return address.Path
}

// SSHArguments returns those with which ssh starts upload-pack for an address that repo.Parse has accepted.
func SSHArguments(address string) []string {
	arguments := []string{"-o", "SendEnv=GIT_PROTOCOL"}
	destination, path, _ := strings.Cut(address, ":") // as in git@example.com:team/app.git
	if parsed, err := url.Parse(address); err == nil && parsed.Scheme == "ssh" {
		path = pathOf(parsed)
		destination = parsed.Hostname()
		if user := parsed.User.Username(); user != "" {
			destination = user + "@" + destination
		}
		if parsed.Port() != "" {
			arguments = append(arguments, "-p", parsed.Port())
		}
	}
	// Forges take the path only in single quotes, also where a shell would need none.
	quoted := "'" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(path) + "'"
	return append(arguments, destination, "git-upload-pack "+quoted)
}
