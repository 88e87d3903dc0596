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

	"golang.org/x/term"

	"github.com/agentshim/agentshim/pkg/config"
)

const (
	// inputPatience is how long a prompt waits for stdin's first byte. A program that is slow to write
	// cannot be told from a parent that has left stdin open and will never write.
	inputPatience = 7 * time.Second
	// inputNoticeAfter is when the user is told what the command is waiting for.
	inputNoticeAfter = 2 * time.Second
	// lateInputGrace lets a byte that is already in the pipe be noticed.
	lateInputGrace = 20 * time.Millisecond
)

var errLateInput = errors.New("input came on stdin after the prompt had been sent, so the agent did not get it: " +
	"put - after the prompt to wait for the input")

// prompt is the words on the command line, followed by what came on stdin.
type prompt struct {
	text string
	// lateInput is set if stdin was given up on. It tells whether a byte or the end came after all.
	lateInput <-chan bool
}

// readPrompt waits for stdin without limit if there are no words, or if the last is "-".
func readPrompt(stdin io.Reader, words []string, s *Session) (prompt, error) {
	dash := len(words) > 0 && words[len(words)-1] == "-"
	if dash {
		words = words[:len(words)-1]
	}
	typed := strings.Join(words, " ")
	if !dash && len(words) == 0 && isTerminal(stdin) {
		return prompt{}, errors.New("the prompt is missing: give it after the agent, or on stdin")
	}
	if !dash && (isTerminal(stdin) || isNullDevice(stdin)) {
		return prompt{text: typed}, nil
	}
	input := bufio.NewReader(stdin)
	if len(words) > 0 && !dash {
		notice := time.AfterFunc(inputNoticeAfter, func() { s.Err.line(s.Err.dim, "reading stdin; add </dev/null if it has no input") })
		defer notice.Stop()
		hasInput := watchInput(input)
		select {
		case <-hasInput:
		case <-time.After(inputPatience):
			s.Err.line(s.Err.bad, "stdin was silent for %v, so going on without it; put - after the prompt to wait for it", inputPatience)
			return prompt{text: typed, lateInput: hasInput}, nil
		}
	}
	piped, err := readText(input, int(s.Settings.MaxBodyBytes))
	if typed != "" && piped != "" {
		typed += "\n\n"
	}
	return prompt{text: typed + piped}, err
}

// checkLateInput fails if stdin turned out to have input that the prompt lacks.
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

// watchInput sends true at the input's first byte, and false if it ends before one.
func watchInput(input *bufio.Reader) <-chan bool {
	hasInput := make(chan bool, 1)
	go func() {
		_, err := input.Peek(1)
		hasInput <- err == nil
	}()
	return hasInput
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

func isTerminal(stdin io.Reader) bool {
	file, ok := stdin.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// isNullDevice matters under nohup, which opens it so that reading fails.
func isNullDevice(stdin io.Reader) bool {
	file, ok := stdin.(*os.File)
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
