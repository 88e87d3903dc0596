package agenttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// Replay takes a transcript's steps again in the empty folder root, with the transcript in place of
// the CLI. It fails at the first entry that comes out differently. The garbage lines, if there are
// any, come before each of the CLI's own.
func Replay(ctx context.Context, adapter agent.Adapter, root string, recorded Transcript, garbage []process.Line) ([]Outcome, error) {
	spawn := func(log *Log, launch agent.Launch, _ map[string]string, _ []string) (agent.Process, error) {
		done := make(chan struct{})
		return &player{
			recorded: recorded,
			log:      log,
			home:     launch.Home,
			garbage:  garbage,
			done:     done,
			stop:     sync.OnceFunc(func() { close(done) }),
		}, nil
	}
	machine := Machine{Root: root, ModelAddress: ModelHost, Spawn: spawn}
	replayed, outcomes, err := TakeSteps(ctx, adapter, machine, recorded.Steps())
	return outcomes, errors.Join(firstDifference(replayed, recorded), err)
}

func firstDifference(got, want Transcript) error {
	for i := range max(len(got), len(want)) {
		if got.describe(i) != want.describe(i) {
			before := want[max(i-3, 0):i]
			return fmt.Errorf("entry %d differs. After\n%v\n got: %s\nwant: %s", i+1, before, got.describe(i), want.describe(i))
		}
	}
	return nil
}

func (t Transcript) describe(index int) string {
	if index >= len(t) {
		return "the end of the transcript"
	}
	return t[index].String()
}

// ExitError is the error with which a recorded or replayed CLI exits.
func ExitError(stderr string) error { return fmt.Errorf("%w: %s", process.ErrExited, stderr) }

// player is a CLI that is played from its transcript. Its place in the transcript is the length of the log.
type player struct {
	recorded Transcript
	log      *Log
	home     string

	garbage []process.Line
	// garbageGiven counts the garbage lines since the last recorded one.
	garbageGiven int

	done chan struct{}
	stop func()
}

// Send has nothing to do, since the message is in the log, which Replay compares.
func (p *player) Send(context.Context, any) error { return nil }

func (p *player) Next(ctx context.Context) (process.Line, error) {
	if ctx.Err() != nil {
		return process.Line{}, context.Cause(ctx)
	}
	if p.garbageGiven < len(p.garbage) {
		p.garbageGiven++
		return p.garbage[p.garbageGiven-1], nil
	}
	p.garbageGiven = 0
	if err := p.writeFiles(); err != nil {
		return process.Line{}, err
	}
	switch p.upcoming() {
	case KindStdout:
		return process.Line{Data: []byte(p.play())}, nil
	case KindStderr:
		return process.Line{Data: []byte(p.play()), Stderr: true}, nil
	case KindExit:
		return process.Line{}, ExitError(p.play())
	}
	return process.Line{}, errors.New("the adapter waits for a line that the CLI did not print")
}

// Kill leaves the files as the CLI had written them by its end.
func (p *player) Kill() {
	if err := p.writeFiles(); err != nil {
		p.log.Add(KindFile, err.Error()) // Replay reports this as a difference.
	}
	p.stop()
}

func (p *player) Done() <-chan struct{} { return p.done }

// upcoming returns the kind of the next recorded entry, or "" at the end.
func (p *player) upcoming() Kind {
	if place := len(p.log.entries); place < len(p.recorded) {
		return p.recorded[place].Kind
	}
	return ""
}

// play moves past the next recorded entry, and returns its text as it has to be in this run.
func (p *player) play() string {
	entry := p.recorded[len(p.log.entries)]
	text := p.log.expand(entry.Text)
	p.log.Add(entry.Kind, text)
	return text
}

// writeFiles plays the "file" entries that come next.
func (p *player) writeFiles() error {
	for p.upcoming() == KindFile {
		name, rest, _ := strings.Cut(p.play(), " ")
		digits, text, _ := strings.Cut(rest, " ")
		number, err := strconv.Atoi(digits)
		if err != nil {
			return err
		}
		if err := writeLine(filepath.Join(p.home, name), number, text); err != nil {
			return err
		}
	}
	return nil
}

// writeLine makes text the last line of a file, and the one with that number. The first line is number 1.
func writeLine(path string, number int, text string) error {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lines := slices.Collect(bytes.Lines(content))
	lines = append(lines[:min(number-1, len(lines))], []byte(text+"\n"))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, bytes.Join(lines, nil), 0o600)
}
