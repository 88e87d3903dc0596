package container

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/rpc"
	"os"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
)

const (
	// redialInterval is also ample time for the kernel to kill what a dead server has left, which could take over its socket.
	redialInterval = 100 * time.Millisecond
	// restartTimeout is a little more than the kubelet's longest pause before it restarts a container.
	restartTimeout = 330 * time.Second
)

// Client is the worker's side of one container. It implements process.Host, and is safe for concurrent use.
type Client struct {
	endpoint Endpoint

	mu sync.Mutex
	// current is nil while the server is away, and connected closes when it is back.
	current   *connection
	connected chan struct{}
}

// connection lasts until the server or the worker ends.
type connection struct {
	socket *net.UnixConn
	// calls is the channel for the calls that concern the whole container.
	calls *rpc.Client
	// lost is closed when the client no longer offers it.
	lost chan struct{}
}

func newClient(endpoint Endpoint) *Client {
	return &Client{endpoint: endpoint, connected: make(chan struct{})}
}

// run keeps the client connected until ctx ends.
func (c *Client) run(ctx context.Context) {
	for {
		if opened, err := c.dial(ctx); err == nil {
			c.serve(ctx, opened)
		} else {
			slog.DebugContext(ctx, "cannot reach a container", "container", c.endpoint.Role, "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(redialInterval):
		}
	}
}

func (c *Client) dial(ctx context.Context) (*connection, error) {
	socket, err := net.DialUnix(c.endpoint.address().Net, nil, c.endpoint.address())
	if err != nil {
		return nil, err
	}
	disarm := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer disarm()
	opened := &connection{socket: socket, lost: make(chan struct{})}
	err = shakeHands(socket, c.endpoint.writable(), answer, challenge)
	if err == nil {
		opened.calls, err = opened.open()
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return opened, nil
}

// serve offers a connection until it is lost, or ctx ends.
func (c *Client) serve(ctx context.Context, opened *connection) {
	defer opened.calls.Close()
	defer opened.socket.Close()
	disarm := context.AfterFunc(ctx, func() { _ = opened.socket.Close() })
	defer disarm()
	c.mu.Lock()
	c.current = opened
	close(c.connected)
	c.mu.Unlock()

	_, _ = io.Copy(io.Discard, opened.socket) // The server sends nothing more.
	if ctx.Err() == nil {
		slog.WarnContext(ctx, "a container has ended; waiting for its restart", "container", c.endpoint.Role)
	}
	c.mu.Lock()
	c.current = nil
	c.connected = make(chan struct{})
	c.mu.Unlock()
	close(opened.lost)
}

// connection returns the present connection, or an error while there is none.
func (c *Client) connection() (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		return nil, c.errAway()
	}
	return c.current, nil
}

func (c *Client) errAway() error {
	return job.Errorf(job.AgentUnavailable, "the worker's %q container is not running: see its log and its last state", c.endpoint.Role)
}

// Wait returns when the container is running, or else when ctx ends.
func (c *Client) Wait(ctx context.Context) error {
	c.mu.Lock()
	connected := c.connected
	c.mu.Unlock()
	select {
	case <-connected:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// awaitRestart is Wait for as long as a restart may take.
func (c *Client) awaitRestart(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, restartTimeout, c.errAway())
	defer cancel()
	return c.Wait(ctx)
}

// open returns a new channel, whose calls have those files.
func (c *connection) open(files ...*os.File) (*rpc.Client, error) {
	socket, err := openChannel(c.socket, files)
	if err != nil {
		return nil, err
	}
	return rpc.NewClient(socket), nil
}

func call[Result any](channel *rpc.Client, method string, arguments any) (Result, error) {
	var result Result
	err := channel.Call(serviceName+"."+method, arguments, &result)
	return result, err
}

// start opens a channel with the files, and calls the method that starts a helper.
func (c *Client) start(method string, files ...*os.File) (*rpc.Client, error) {
	current, err := c.connection()
	if err != nil {
		return nil, err
	}
	channel, err := current.open(files...)
	if err != nil {
		return nil, fmt.Errorf("reach the %q container: %w", c.endpoint.Role, err)
	}
	if _, err := call[None](channel, method, None{}); err != nil {
		_ = channel.Close()
		return nil, fmt.Errorf("in the %q container: %w", c.endpoint.Role, err)
	}
	return channel, nil
}

// StartReaper implements process.Host.
func (c *Client) StartReaper(stdin, stdout, stderr, control *os.File) (process.Tree, error) {
	channel, err := c.start("StartReaper", stdin, stdout, stderr, control)
	if err != nil {
		return nil, err
	}
	return remoteTree{channel}, nil
}

// StartSpawner implements process.Host.
func (c *Client) StartSpawner(socket, control *os.File) error {
	channel, err := c.start("StartSpawner", socket, control)
	if err != nil {
		return err
	}
	return channel.Close()
}

// remoteTree implements process.Tree. A call fails only if the tree or its whole container has ended, so no process is left then.
type remoteTree struct{ channel *rpc.Client }

func (t remoteTree) Wait() process.Exit {
	defer t.channel.Close()
	exit, err := call[process.Exit](t.channel, "Wait", None{})
	if err != nil {
		return process.Exit{Code: -1, Text: "its container has ended"}
	}
	return exit
}

func (t remoteTree) Settle() int {
	pid, _ := call[int](t.channel, "Settle", None{})
	return pid
}

func (t remoteTree) KillStrays(strays process.Strays) bool {
	gone, err := call[bool](t.channel, "KillStrays", strays)
	return gone || err != nil
}

func (t remoteTree) Memory() int64 {
	bytes, _ := call[int64](t.channel, "TreeMemory", None{})
	return bytes
}

func (t remoteTree) KillReaper() { _, _ = call[None](t.channel, "KillReaper", None{}) }
