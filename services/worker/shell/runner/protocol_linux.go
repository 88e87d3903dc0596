package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// The programs start here and not in main, as package process explains.
func init() {
	switch filepath.Base(os.Args[0]) {
	case ClientName:
		exit(runClient())
	case parentName:
		exit(0, runParent())
	case serverName:
		exit(0, runServer())
	}
}

// self names this binary even after an upgrade has replaced its file.
const self = "/proc/self/exe"

const (
	parentName = "agentshim-commands-parent"
	serverName = "agentshim-commands"
)

// These exit codes follow the shell's.
const (
	exitNotRun     = 126
	exitSignalBase = 128
)

func exit(code int, err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "agentshim:", err)
		code = exitNotRun
	}
	syscall.Exit(code) // Under the race detector, os.Exit would first sleep for a second.
}

// A client sends its three standard streams, then a request, and then the number of each signal that it gets. It is sent a reply.
// All but the streams is JSON. After an upgrade, a new client may meet an old server, so these only gain fields.
type request struct {
	// Args and Env are bytes, since JSON would change a string that is not UTF-8.
	Args [][]byte `json:"args"`
	Env  [][]byte `json:"env"`
	Dir  []byte   `json:"dir"`
	// HasTerminal says that stdin is a terminal, which the client has given up for the command.
	HasTerminal bool `json:"hasTerminal"`
}

type reply struct {
	Code int `json:"code"`
	// Error is set if the command was not run.
	Error string `json:"error,omitempty"`
}

// The server has two sockets to the worker. On controlFD it reads its Spec, then refusals to pass on to the agent, and writes reports.
// On filesFD it sends the listeners, and then receives the clients' connections. The worker closes that one to end the sandbox.
const (
	controlFD = 3
	filesFD   = 4
)

// report has one field set. The first is Ready or Error, and the last is Ended.
type report struct {
	Ready   bool             `json:"ready,omitempty"`
	Error   string           `json:"error,omitempty"`
	Refusal *sandbox.Refusal `json:"refusal,omitempty"`
	Ended   bool             `json:"ended,omitempty"`
}

func toBytes(texts []string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}

func toStrings(all [][]byte) []string {
	texts := make([]string, len(all))
	for i, text := range all {
		texts[i] = string(text)
	}
	return texts
}
