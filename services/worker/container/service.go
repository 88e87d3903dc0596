package container

import (
	"errors"
	"os"

	"github.com/agentshim/agentshim/services/worker/limits"
	"github.com/agentshim/agentshim/services/worker/process"
)

// Each message from the worker opens a channel: it carries a socket for calls of net/rpc, and the files that those calls need.
// A reaper has a channel for as long as it lives.

// serviceName is the prefix of each method's name.
const serviceName = "container"

// maxChannelFiles are the socket, and a reaper's three standard streams and its control pipe.
const maxChannelFiles = 5

// None stands for the arguments or the result of a call that has none.
type None struct{}

// State is how an emptied container is.
type State struct{ CanWriteWork bool }

var errWrongFiles = errors.New("the call came with the wrong number of files: are all containers of the same image?")

// service answers the calls on one channel.
type service struct {
	server *server
	files  []*os.File
	// tree is set by StartReaper, which the client calls before the methods that use it.
	tree process.Tree
}

func (s *service) StartReaper(None, *None) (err error) {
	defer closeAll(s.files)
	if len(s.files) != 4 {
		return errWrongFiles
	}
	s.tree, err = process.Local{}.StartReaper(s.files[0], s.files[1], s.files[2], s.files[3])
	return err
}

func (s *service) StartSpawner(None, *None) error {
	defer closeAll(s.files)
	if len(s.files) != 2 {
		return errWrongFiles
	}
	return process.Local{}.StartSpawner(s.files[0], s.files[1])
}

func (s *service) Wait(_ None, exit *process.Exit) error {
	*exit = s.tree.Wait()
	return nil
}

func (s *service) Settle(_ None, pid *int) error {
	*pid = s.tree.Settle()
	return nil
}

func (s *service) KillStrays(strays process.Strays, gone *bool) error {
	*gone = s.tree.KillStrays(strays)
	return nil
}

func (s *service) TreeMemory(_ None, bytes *int64) error {
	*bytes = s.tree.Memory()
	return nil
}

func (s *service) KillReaper(None, *None) error {
	s.tree.KillReaper()
	return nil
}

// Memory reports on the whole container.
func (s *service) Memory(_ None, memory *limits.Memory) error {
	*memory = s.server.cgroup.Memory()
	return nil
}

// Empty ends the server if it fails, since the container is then replaced.
func (s *service) Empty(_ None, state *State) error {
	if err := s.server.empty(); err != nil {
		s.server.stop(err)
		return err
	}
	state.CanWriteWork = canWrite(s.server.endpoint.Folders.Work())
	return nil
}

// Replace ends the server, and with it the container.
func (s *service) Replace(reason string, _ *None) error {
	s.server.stop(errors.New(reason))
	return nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
