package cli

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
)

func readPrompt(stdin io.Reader, stderr io.Writer, words ...string) (prompt, error) {
	return promptReader{stdin: stdin, maxBytes: 20, stderr: newOutput(stderr, 0)}.read(words)
}

func TestStdinFollowsTheWords(t *testing.T) {
	for _, test := range []struct{ words, stdin, want string }{
		{"why not?", "", "why not?"},
		{"5 - 3", "", "5 - 3"},
		{"why?", "\ufefflog\r\n", "why?\n\nlog\r\n"},
		{"why? -", "log", "why?\n\nlog"},
		{"-", "log", "log"},
		{"", "\xff\xfel\x00o\x00g\x00", "log"},
	} {
		got, err := readPrompt(strings.NewReader(test.stdin), io.Discard, strings.Fields(test.words)...)
		testenv.Must(t, err)
		equal(t, got.text, test.want)
	}
}

func TestStdinThatIsNoPromptIsRefused(t *testing.T) {
	for stdin, want := range map[string]string{
		"ELF\x00":               "not text",
		"caf\xe9":               "not UTF-8",
		strings.Repeat("x", 21): "SHIM_MAX_BODY_BYTES",
	} {
		if _, err := readPrompt(strings.NewReader(stdin), io.Discard, "why?"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", stdin, err, want)
		}
	}
}

func TestTheUnreadableStdinOfNohupIsLeftOut(t *testing.T) {
	stdin, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer stdin.Close()
	got, err := readPrompt(stdin, io.Discard, "why?")
	testenv.Must(t, err)
	equal(t, got.text, "why?")
}

// slowInput gives its text after a delay, and then ends.
func slowInput(delay time.Duration, text string) io.Reader {
	reader, writer := io.Pipe()
	go func() {
		time.Sleep(delay)
		if text != "" {
			_, _ = io.WriteString(writer, text)
		}
		_ = writer.Close()
	}()
	return reader
}

func TestASilentStdinIsLeftOutUnlessADashAsksForIt(t *testing.T) {
	const late = stdinTimeout + time.Second
	for _, test := range []struct {
		words   string
		delay   time.Duration
		stdin   string
		want    string
		notice  string
		lateErr error
	}{
		{"why?", stdinTimeout - time.Second, "log", "why?\n\nlog", "reading stdin", nil},
		{"why? -", time.Hour, "log", "why?\n\nlog", "", nil},
		{"why?", late, "", "why?", "going on without it", nil},
		{"why?", late, "log", "why?", "going on without it", errLateInput},
	} {
		synctest.Test(t, func(t *testing.T) {
			var stderr buffer
			got, err := readPrompt(slowInput(test.delay, test.stdin), &stderr, strings.Fields(test.words)...)
			testenv.Must(t, err)
			equal(t, got.text, test.want)
			contains(t, stderr.String(), test.notice)
			time.Sleep(time.Minute) // The turn runs.
			if err := got.checkLateInput(); !errors.Is(err, test.lateErr) {
				t.Errorf("%q after %v gave %v, want %v", test.stdin, test.delay, err, test.lateErr)
			}
		})
	}
}
