package rig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
)

// StepsFile is the file in the workspace to which each of the steps of Effects adds its number.
const StepsFile = "steps.txt"

// Effects makes numbered steps whose commands have an effect in the workspace, and one outside it: a request to this server.
type Effects struct {
	t   testenv.T
	url string

	mu   sync.Mutex
	seen []int
	// holds has a channel for each step whose next request is to wait until that is closed.
	holds map[int]chan struct{}
}

// NewEffects starts the server.
func NewEffects(t testenv.T) *Effects {
	e := &Effects{t: t, holds: map[int]chan struct{}{}}
	server := httptest.NewServer(http.HandlerFunc(e.serve))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	e.url = server.URL
	return e
}

func (e *Effects) serve(_ http.ResponseWriter, r *http.Request) {
	step, _ := strconv.Atoi(strings.Trim(r.URL.Path, "/step-")) // Any other path counts as step 0, which no test wants.
	e.mu.Lock()
	e.seen = append(e.seen, step)
	hold := e.holds[step]
	delete(e.holds, step)
	e.mu.Unlock()
	if hold != nil {
		select {
		case <-hold:
		case <-r.Context().Done():
		}
	}
}

// Name returns what the command of that step has in it, and no other step's.
func (e *Effects) Name(step int) string { return fmt.Sprintf("/step-%d/", step) }

// Step returns the directive for one step.
func (e *Effects) Step(step int) string {
	return fmt.Sprintf("[[shell echo %d >> %s; curl -s %s%s]]", step, StepsFile, e.url, e.Name(step))
}

// Steps returns the directives for the steps from first to last.
func (e *Effects) Steps(first, last int) string {
	var directives strings.Builder
	for step := first; step <= last; step++ {
		directives.WriteString(e.Step(step))
	}
	return directives.String()
}

// Hold keeps a step's command running, once it has had both its effects, until release is called. It does so only the first time.
func (e *Effects) Hold(step int) (release func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	hold := make(chan struct{})
	e.holds[step] = hold
	return func() { close(hold) }
}

// Seen returns the steps that have had their outside effect, in order.
func (e *Effects) Seen() []int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.seen)
}

// WaitFor waits until a step has had its outside effect.
func (e *Effects) WaitFor(step int) {
	e.t.Helper()
	testenv.Eventually(e.t, 2*time.Minute, fmt.Sprint("step ", step, " runs"), func() bool { return slices.Contains(e.Seen(), step) })
}

// UpTo returns the numbers from 1 to last, with each of twice in it twice.
func UpTo(last int, twice ...int) []int {
	steps := slices.Clone(twice)
	for step := 1; step <= last; step++ {
		steps = append(steps, step)
	}
	slices.Sort(steps)
	return steps
}

// Numbers returns the numbers in a text such as that of StepsFile.
func Numbers(text string) []int {
	var numbers []int
	for word := range strings.FieldsSeq(text) {
		number, _ := strconv.Atoi(word) // Any other word counts as step 0.
		numbers = append(numbers, number)
	}
	return numbers
}
