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

var looksGrouped = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)

// Seconds is a time given as a number of seconds above zero.
type Seconds struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Seconds) UnmarshalText(text []byte) error {
	const century = 100 * 365 * 24 * 3600
	if looksGrouped.Match(text) {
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
	word := strings.ToLower(string(text))
	*s = Switch(slices.Contains([]string{"1", "true", "yes", "on"}, word))
	if *s {
		return nil
	}
	if !slices.Contains([]string{"0", "false", "no", "off"}, word) {
		return errors.New("use true or false")
	}
	return nil
}

// List is items with commas between.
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

// Isolation says what keeps an agent within its permission; docs/isolation.md compares the two.
type Isolation string

// The isolations.
const (
	IsolateUser    Isolation = "user"
	IsolateContext Isolation = "context"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *Isolation) UnmarshalText(text []byte) error {
	return oneOf(i, text, IsolateUser, IsolateContext)
}

// LogFormat is "text" or "json".
type LogFormat string

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *LogFormat) UnmarshalText(text []byte) error { return oneOf(f, text, "text", "json") }

// LogText is how much of prompts and answers the audit log holds: "none", "preview" or "full".
type LogText string

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *LogText) UnmarshalText(text []byte) error { return oneOf(t, text, "none", "preview", "full") }

func oneOf[Word ~string](into *Word, text []byte, words ...Word) error {
	*into = Word(strings.ToLower(string(text)))
	if !slices.Contains(words, *into) {
		return fmt.Errorf("use one of %v", words)
	}
	return nil
}

// Reachable turns an address that is listened on into one to connect to.
func Reachable(address string) string {
	if host, port, _ := net.SplitHostPort(address); host == "" || net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}
