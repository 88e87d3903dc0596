package chaos_test

import (
	"fmt"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/tools/rig"
)

// tally counts how jobs have ended.
type tally struct {
	mu   sync.Mutex
	jobs int
	// resumed counts the jobs that went on in another process.
	resumed int
	// failures describes each job that did not complete, or was not saved.
	failures []string
}

func isSaved(result rig.Turn) bool { return result.State == "completed" && result.RawError == "" }

func (t *tally) add(name string, result rig.Turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs++
	if result.Resumed > 0 {
		t.resumed++
	}
	if !isSaved(result) {
		t.failures = append(t.failures, fmt.Sprintf("%s is %s after %d moves: %s", name, result.State, result.Resumed, result.RawError))
	}
}

func (t *tally) String() string {
	summary := fmt.Sprintf("%d jobs, of which %d were resumed and %d did not complete", t.jobs, t.resumed, len(t.failures))
	return strings.Join(append([]string{summary}, t.failures...), "\n")
}
