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
	// verdicts counts the steers and answers.
	verdicts map[verdict]int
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

func (t *tally) addVerdict(v verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.verdicts == nil {
		t.verdicts = map[verdict]int{}
	}
	t.verdicts[v]++
}

func (t *tally) String() string {
	summary := fmt.Sprintf("%d jobs, of which %d were resumed and %d did not complete", t.jobs, t.resumed, len(t.failures))
	messages := fmt.Sprint("steers and answers: ", t.verdicts)
	return strings.Join(append([]string{summary, messages}, t.failures...), "\n")
}
