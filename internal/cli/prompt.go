package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/config"
)

const (
	// stdinTimeout is how long a prompt waits for the first byte on stdin. There has to be a limit, because a program that is
	// slow to write cannot be told from a parent that has left stdin open and will never write.
	stdinTimeout = 7 * time.Second
	// stdinNoticeDelay is when the user is told what the command is waiting for.
	stdinNoticeDelay = 2 * time.Second
	// lateInputGrace is enough time to notice a byte that is already in the pipe.
	lateInputGrace = 20 * time.Millisecond
)

var errLateInput = errors.New("input came on stdin after the prompt had been sent, so the agent did not get it: " +
	"put - after the prompt to wait for the input")

// prompt is the words on the command line, followed by what came on stdin.
type prompt struct {
	text string
	// lateInput is set if stdin was left out for being silent. It receives true if a byte comes after all, and false at the end.
	lateInput <-chan bool
}

// promptReader puts a prompt together.
type promptReader struct {
	stdin    io.Reader
	maxBytes int
	stderr   *output
}

// read waits for stdin without a limit if there are no words, or if the last word is "-".
func (r promptReader) read(words []string) (prompt, error) {
	if len(words) > 0 && words[len(words)-1] == "-" {
		return r.appendInput(strings.Join(words[:len(words)-1], " "), r.stdin)
	}
	typed := strings.Join(words, " ")
	switch {
	case isTerminal(r.stdin) && len(words) == 0:
		return prompt{}, errors.New("the prompt is missing: give it on the command line, or on stdin")
	case isTerminal(r.stdin) || isNullDevice(r.stdin):
		return prompt{text: typed}, nil
	case len(words) == 0:
		return r.appendInput("", r.stdin)
	default:
		return r.appendInputUnlessSilent(typed)
	}
}

func (r promptReader) appendInputUnlessSilent(typed string) (prompt, error) {
	notice := time.AfterFunc(stdinNoticeDelay, func() { r.stderr.notef("reading stdin; add </dev/null if it has no input") })
	defer notice.Stop()
	input := bufio.NewReader(r.stdin)
	hasInput := make(chan bool, 1)
	go func() {
		_, err := input.Peek(1)
		hasInput <- err == nil
	}()
	select {
	case <-hasInput:
		return r.appendInput(typed, input)
	case <-time.After(stdinTimeout):
		r.stderr.warnf("stdin was silent for %v, so going on without it; put - after the prompt to wait for it", stdinTimeout)
		return prompt{text: typed, lateInput: hasInput}, nil
	}
}

func (r promptReader) appendInput(typed string, input io.Reader) (prompt, error) {
	piped, err := readText(input, r.maxBytes)
	if err != nil {
		return prompt{}, err
	}
	if typed != "" && piped != "" {
		typed += "\n\n"
	}
	return prompt{text: typed + piped}, nil
}

// checkLateInput returns an error if stdin has turned out to have input that the prompt lacks.
func (p prompt) checkLateInput() error {
	if p.lateInput == nil {
		return nil
	}
	select {
	case came := <-p.lateInput:
		if came {
			return errLateInput
		}
	case <-time.After(lateInputGrace):
	}
	return nil
}

func readText(input io.Reader, maxBytes int) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(input, int64(maxBytes)+1))
	if err != nil {
		return "", fmt.Errorf("%w: add </dev/null if there is no input", err)
	}
	if len(raw) > maxBytes {
		return "", fmt.Errorf("stdin has more than %d bytes (SHIM_MAX_BODY_BYTES): put it in a file for the agent to read", maxBytes)
	}
	text, err := config.DecodeText(raw)
	switch {
	case strings.ContainsRune(text, 0):
		return "", errors.New("stdin is not text, since it holds NUL bytes: put it in a file for the agent to read")
	case !utf8.ValidString(text):
		return "", errors.New("stdin is not UTF-8: convert it, for example with iconv, or put it in a file for the agent to read")
	}
	return text, err
}

// isNullDevice reports whether the input is /dev/null. We must not read that, because nohup opens it so that reading fails.
func isNullDevice(input io.Reader) bool {
	file, ok := input.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}
