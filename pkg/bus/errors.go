package bus

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrMisconfigured means that NATS, or the settings for it, must be changed. Waiting will not help.
	ErrMisconfigured = errors.New("cannot use this NATS")
	// ErrStoppedWriting means that a write to NATS's disk has failed. NATS then drops all other writes until it is restarted.
	ErrStoppedWriting = errors.New("NATS has stopped writing, most likely since its disk was full: make room there, then restart NATS")
	// ErrDiskFull means that the disk of an embedded server is full, or nearly so. The bus restarts that server by itself.
	ErrDiskFull = errors.New("the disk with the conversations is full: make room there, or reset those that are no longer needed")
	// ErrNoWorker means that no worker answered a request in time.
	ErrNoWorker = errors.New("no worker answers")
)

// NoWorkerProblem tells a person that an agent has no worker, and what to do.
func NoWorkerProblem(agent string) string {
	return fmt.Sprintf("no worker for %s answers: start one with SHIM_AGENT=%[1]s agentshim worker", agent)
}

// These are the codes in NATS's server/errors.json for which the client has no name.
const (
	codeAccountFull      = 10002
	codeServerFull       = 10023
	codeTooManyStreams   = 10027
	codeStreamFailed     = 10051
	codeSubjectsOverlap  = 10065
	codeNotClustered     = 10074
	codeMaxBytesRequired = 10113
	codeNoLimits         = 10120
)

// codeOf returns the code with which JetStream refused a request, or 0 for any other error.
func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}
