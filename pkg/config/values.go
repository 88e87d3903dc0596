package config

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Count is a whole number above zero.
type Count int

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Count) UnmarshalText(text []byte) error {
	value, err := strconv.Atoi(string(text))
	*c = Count(value)
	if err != nil || value < 1 {
		return errors.New("use a whole number above 0")
	}
	return nil
}

// Number is a whole number that may be zero.
type Number int

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Number) UnmarshalText(text []byte) error {
	value, err := strconv.Atoi(string(text))
	*n = Number(value)
	if err != nil || value < 0 {
		return errors.New("use a whole number, 0 or more")
	}
	return nil
}

// ambiguousPoint matches a number such as 86.400, which is 86400 to many readers.
var ambiguousPoint = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)

// Seconds is a duration, written as a number of seconds above zero.
type Seconds struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Seconds) UnmarshalText(text []byte) error {
	const century = 100 * 365 * 24 * 3600
	if ambiguousPoint.Match(text) {
		return errors.New("its point could mark thousands or a fraction: leave the point out, or give another number of decimals")
	}
	value, err := strconv.ParseFloat(string(text), 64)
	if err == nil && value >= 0.001 && value <= century {
		s.Duration = time.Duration(value * float64(time.Second))
		return nil
	}
	return errors.New("use a number of seconds above 0, with no unit")
}

// Switch is on or off.
type Switch bool

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Switch) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "1", "true", "yes", "on":
		*s = true
	case "0", "false", "no", "off":
		*s = false
	default:
		return errors.New("use true or false")
	}
	return nil
}

// List is a list whose items are separated by commas. Empty items are dropped.
type List []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *List) UnmarshalText(text []byte) error {
	for item := range strings.SplitSeq(string(text), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			*l = append(*l, item)
		}
	}
	return nil
}

// Isolation says what keeps an agent within its permission. docs/isolation.md compares the choices.
type Isolation string

const (
	// IsolateUser runs agents as the user, and confines only their commands.
	IsolateUser Isolation = "user"
	// IsolateContext confines each conversation in a sandbox of ours.
	IsolateContext Isolation = "context"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *Isolation) UnmarshalText(text []byte) error {
	return oneOf(i, text, IsolateUser, IsolateContext)
}

// CommandSandbox is "agentshim" or SandboxOfCLI.
type CommandSandbox string

// SandboxOfCLI leaves commands to each CLI's own sandbox, as on a system where ours does not work.
const SandboxOfCLI CommandSandbox = "cli"

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *CommandSandbox) UnmarshalText(text []byte) error {
	return oneOf(c, text, "agentshim", SandboxOfCLI)
}

// LogFormat is "text" or "json".
type LogFormat string

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *LogFormat) UnmarshalText(text []byte) error { return oneOf(f, text, "text", "json") }

// LogText is how much of prompts and answers the audit log holds: "none", "preview" or "full".
type LogText string

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *LogText) UnmarshalText(text []byte) error { return oneOf(t, text, "none", "preview", "full") }

// oneOf parses one of the words, in any letter case.
func oneOf[Word ~string](into *Word, text []byte, words ...Word) error {
	*into = Word(strings.ToLower(string(text)))
	if !slices.Contains(words, *into) {
		return fmt.Errorf("use one of %v", words)
	}
	return nil
}

// Reachable returns the address at which this machine reaches a server that listens on the given one.
func Reachable(address string) string {
	host, port, _ := net.SplitHostPort(address) // A malformed address fails when it is dialled.
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}
