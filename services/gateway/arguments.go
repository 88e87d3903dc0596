package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// replyArguments say how long a call waits and how much it returns. Nil is no limit.
type replyArguments struct {
	WaitS    *float64 `json:"wait_s"`
	MaxChars *float64 `json:"max_chars"`
}

func (a replyArguments) check() error {
	if a.WaitS != nil && (*a.WaitS < 0 || math.IsNaN(*a.WaitS)) {
		return errors.New("wait_s must be 0 or more")
	}
	if a.MaxChars != nil && (*a.MaxChars < 1 || math.IsNaN(*a.MaxChars)) {
		return errors.New("max_chars must be 1 or more")
	}
	return nil
}

func (a replyArguments) orElse(defaults replyArguments) replyArguments {
	return replyArguments{WaitS: cmp.Or(a.WaitS, defaults.WaitS), MaxChars: cmp.Or(a.MaxChars, defaults.MaxChars)}
}

// turnArguments are those of every tool that starts a turn.
type turnArguments struct {
	replyArguments
	Model      string         `json:"model"`
	Effort     string         `json:"reasoning_effort"`
	Permission job.Permission `json:"permission"`
	Directory  string         `json:"working_directory"`
	TimeoutS   *float64       `json:"timeout_s"`
}

func efforts() []string { return []string{"minimal", "low", "medium", "high", "xhigh"} }

func turnProperties(defaultPermission job.Permission) properties {
	return properties{
		"model":             text("Default: the agent's own."),
		"reasoning_effort":  choice("Not for gemini.", efforts()...),
		"permission":        choice("Default "+string(defaultPermission)+". edit may change the workspace; full is unconfined.", "read", "edit", "full"),
		"working_directory": text("Folder on the agent's machine."),
		"timeout_s":         number("Stop the turn after this long."),
		"wait_s":            number("Return a jobId after this long; the turn goes on."),
		"max_chars":         number("Longest answer to return."),
	}
}

// A model's name never starts with "-", so no CLI can take it for an option.
var modelName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]{0,127}$`)

const maxPathBytes = 4096

// request checks the arguments, and fills in what the defaults leave open.
func (a turnArguments) request(settings *config.Settings, defaults job.Request) (job.Request, error) {
	request := defaults
	request.Model, request.Effort = strings.TrimSpace(a.Model), strings.ToLower(strings.TrimSpace(a.Effort))
	request.Permission, request.Directory = cmp.Or(a.Permission, defaults.Permission), a.Directory
	switch longest := settings.LongestTimeout().Seconds(); {
	case request.Model != "" && !modelName.MatchString(request.Model):
		return request, errors.New("model must start with a letter or digit, and have at most 128 letters, digits and . _ : - / @ [ ]")
	case request.Effort != "" && !slices.Contains(efforts(), request.Effort):
		return request, fmt.Errorf("reasoning_effort must be one of %s", strings.Join(efforts(), ", "))
	case len(a.Directory) > maxPathBytes || strings.ContainsRune(a.Directory, 0):
		return request, fmt.Errorf("working_directory must be a path of at most %d bytes", maxPathBytes)
	case a.TimeoutS != nil && (*a.TimeoutS <= 0 || *a.TimeoutS > longest):
		return request, fmt.Errorf("timeout_s must be above 0 and at most %.0f (SHIM_JOB_TIMEOUT_S)", longest)
	case a.TimeoutS != nil:
		request.Timeout = seconds(*a.TimeoutS)
	}
	return request, a.check()
}

// seconds saturates where a conversion would overflow.
func seconds(value float64) time.Duration {
	return time.Duration(min(value, math.MaxInt32) * float64(time.Second))
}

func (g *Gateway) checkPrompt(name, prompt string) error {
	if strings.TrimSpace(prompt) == "" {
		return fmt.Errorf("%s is empty", name)
	}
	return checkLength(name, prompt, g.settings.MaxPromptChars, "SHIM_MAX_PROMPT_CHARS")
}

func (g *Gateway) checkID(name, id string) error {
	return checkLength(name, id, g.settings.MaxIDChars, "SHIM_MAX_ID_CHARS")
}

func checkLength(name, value string, limit config.Count, setting string) error {
	if count := utf8.RuneCountInString(value); count > int(limit) {
		return fmt.Errorf("%s has %d characters, and the limit is %d (%s)", name, count, limit, setting)
	}
	return nil
}

// agentName accepts any letter case.
func agentName(given string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(given))
	if !slices.Contains(config.Agents(), name) {
		return "", fmt.Errorf("there is no agent %q: use one of %s", job.CutChars(given, 64), strings.Join(config.Agents(), ", "))
	}
	return name, nil
}

// agentsFor returns the one agent that was named, or else all that the caller may use.
func (c *call) agentsFor(given string) ([]string, error) {
	if given == "" {
		return c.caller.Agents, nil
	}
	name, err := agentName(given)
	if err == nil && !c.caller.mayUse(name) {
		err = &job.Error{Code: job.ForbiddenAgent}
	}
	return []string{name}, err
}

const maxListLimit = 1000

func listLimit(given *float64) (int, error) {
	if given == nil {
		return 50, nil
	}
	if *given < 1 {
		return 0, errors.New("limit must be 1 or more")
	}
	return int(min(*given, maxListLimit)), nil
}
