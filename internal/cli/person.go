package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// person is whoever sits at the terminal. It is safe for concurrent use, and asks one thing at a time.
type person struct {
	terminal io.Reader
	// asking has room for one value, and holds it while something is being asked.
	asking chan struct{}
	// lines gets what is typed, once listen has been called. It is closed at the end of the input.
	lines  chan string
	listen func()
}

// findPerson returns nil unless both what is asked and what is typed go through a terminal.
// If stdin has brought the prompt, the answers come from the terminal behind stderr.
func findPerson(stdin io.Reader, stderr *output) *person {
	if !stderr.isTerminal {
		return nil
	}
	terminal := stdin
	if !isTerminal(stdin) {
		file, err := os.Open("/dev/tty")
		if err != nil {
			return nil
		}
		terminal = file
	}
	p := &person{terminal: terminal, asking: make(chan struct{}, 1), lines: make(chan string)}
	p.listen = sync.OnceFunc(func() { go p.readLines() })
	return p
}

func (p *person) readLines() {
	defer close(p.lines)
	lines := bufio.NewScanner(p.terminal)
	for lines.Scan() {
		p.lines <- strings.TrimSpace(lines.Text())
	}
}

// typeAheadTime is how long typing has to pause before a prompt is shown.
const typeAheadTime = 100 * time.Millisecond

// readLine shows a prompt and returns the next line. It drops what was typed before, so that a stray "y" allows nothing.
func (p *person) readLine(ctx context.Context, stderr *output, prompt string) (string, error) {
	p.listen()
	quiet := time.After(typeAheadTime)
	for {
		select {
		case <-quiet:
			quiet = nil
			fmt.Fprint(stderr, prompt)
		case line, isOpen := <-p.lines:
			if !isOpen {
				return "", errors.New("the terminal's input has ended, so the job still waits")
			}
			if quiet == nil {
				return line, nil
			}
		case <-ctx.Done():
			fmt.Fprintln(stderr)
			return "", ctx.Err()
		}
	}
}

// answer puts a job's input to the person, and gives the job what they say.
func (p *person) answer(ctx context.Context, s *session, status api.JobStatus) error {
	select {
	case p.asking <- struct{}{}:
		defer func() { <-p.asking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	input := status.Input
	prompt := "Your answer, or nothing to leave it to the agent: "
	if input.Kind == job.Approval {
		prompt = "Type y to allow it. Anything else refuses it, and other words go to the agent: "
	}
	line, err := p.readLine(ctx, s.err, "\n"+input.Describe(status.Agent)+"\n\n"+prompt)
	if err != nil {
		return err
	}

	answer := api.AnswerJob{JobRef: api.JobRef{JobID: status.JobID}, InputID: input.ID, Allow: new(false)}
	switch word := strings.ToLower(line); {
	case input.Kind == job.Question:
		answer.Answer = input.Choose(line)
	case word == "y" || word == "yes":
		answer.Allow = new(true)
	case word != "n" && word != "no":
		answer.Answer = line
	}
	// The job's next update ends ctx, and may come before the reply does.
	return postAnswer(context.WithoutCancel(ctx), s, "answer_job_in_person", answer)
}

// inputWatcher has each input of one job put to the person, or says how to answer it. It is not safe for concurrent use.
type inputWatcher struct {
	session *session
	// inputID is that of the open input, or "".
	inputID string
	// withdraw ends the asking, and waits for it.
	withdraw func()
}

func (w *inputWatcher) update(ctx context.Context, status api.JobStatus) {
	input := status.Input
	if input != nil && input.ID == w.inputID {
		return
	}
	w.close()
	if input == nil {
		return
	}
	w.inputID = input.ID
	s := w.session
	if s.person == nil {
		fmt.Fprintln(s.err, input.Describe(status.Agent))
		s.err.notef("Job %s waits: answer with `agentshim jobs answer %[1]s --input %s`, or in the console.", status.JobID, input.ID)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	asking.Go(func() {
		switch err := s.person.answer(ctx, s, status); {
		case errors.Is(err, context.Canceled):
			s.err.notef("Job %s no longer waits for that.", status.JobID)
		case err != nil:
			s.err.warnf("%v", err)
		}
	})
	w.withdraw = func() {
		cancel()
		asking.Wait()
	}
}

func (w *inputWatcher) close() {
	if w.withdraw != nil {
		w.withdraw()
	}
	w.inputID = ""
	w.withdraw = nil
}
