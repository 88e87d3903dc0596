package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/schema"
	"github.com/agentshim/agentshim/services/gateway/auth"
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
	Model      string          `json:"model"`
	Effort     string          `json:"reasoning_effort"`
	Permission job.Permission  `json:"permission"`
	Directory  string          `json:"working_directory"`
	TimeoutS   *float64        `json:"timeout_s"`
	Repo       string          `json:"repo"`
	Ref        string          `json:"ref"`
	Schema     json.RawMessage `json:"output_schema"`
	RequestID  string          `json:"request_id"`
}

func efforts() []string { return []string{"minimal", "low", "medium", "high", "xhigh"} }

func turnProperties(defaultPermission job.Permission) properties {
	return properties{
		"model":             text("Default: the agent's own."),
		"reasoning_effort":  choice("Not for gemini.", efforts()...),
		"permission":        choice("Default "+string(defaultPermission)+". edit may change the workspace; full is unconfined.", "read", "edit", "full"),
		"working_directory": text("Folder on the agent's machine."),
		"repo":              text("A git URL to clone and work in."),
		"ref":               text("Its branch, tag or commit."),
		"output_schema":     {Type: "object", Description: "A JSON Schema for the answer."},
		"timeout_s":         number("Stop the turn after this long."),
		"wait_s":            number("Return a jobId after this long; the turn goes on."),
		"max_chars":         number("Longest answer to return."),
		"request_id":        text("Makes a retry safe: it joins the first call."),
	}
}

// A model's name never starts with "-", so no CLI can take it for an option.
var modelName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]{0,127}$`)

const maxPathBytes = 4096

// request checks the arguments, and fills in what the defaults leave open.
func (a turnArguments) request(c *call, defaults job.Request) (job.Request, error) {
	request := defaults
	request.Tool = c.tool.name
	request.ID = a.RequestID
	request.Client = c.client
	if defaults.Permission.Exceeds(c.caller.Ceiling) { // only asking for more is refused
		defaults.Permission = c.caller.Ceiling
	}
	request.Model = strings.TrimSpace(a.Model)
	request.Effort = strings.ToLower(strings.TrimSpace(a.Effort))
	request.Permission = cmp.Or(a.Permission, defaults.Permission)
	request.Directory = a.Directory
	request.Source = job.Source{Repo: repo.WithoutUser(strings.TrimSpace(a.Repo)), Ref: strings.TrimSpace(a.Ref)}
	if request.Source.Repo != "" {
		request.Timeout = c.settings.JobTimeout.Duration
	}
	switch longest := c.settings.LongestTimeout().Seconds(); {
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
	var schemaErr error
	if a.Schema != nil {
		request.Schema, schemaErr = readSchema(a.Schema)
	}
	return request, errors.Join(schemaErr, a.check(), c.checkID("request_id", a.RequestID), checkSource(request))
}

// readSchema also takes a schema in a string, which is how some models send any object.
func readSchema(given json.RawMessage) (string, error) {
	text := string(given)
	_ = json.Unmarshal(given, &text) // an object stays as it is
	if _, err := schema.Compile(text); err != nil {
		return "", fmt.Errorf("output_schema: %w", err)
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(text))
	return compact.String(), err
}

func checkSource(request job.Request) error {
	switch source := request.Source; {
	case source == job.Source{}:
		return nil
	case source.Repo == "":
		return errors.New("ref needs repo")
	case request.Directory != "":
		return errors.New("give repo or working_directory, not both")
	}
	if _, err := repo.Parse(request.Source.Repo); err != nil {
		return fmt.Errorf("repo: %w", err)
	}
	return repo.CheckRef("ref", request.Source.Ref)
}

// seconds saturates where a conversion would overflow.
func seconds(value float64) time.Duration {
	return time.Duration(min(value, math.MaxInt32) * float64(time.Second))
}

func (conn *connection) checkPrompt(name, prompt string) error {
	if strings.TrimSpace(prompt) == "" {
		return fmt.Errorf("%s is empty", name)
	}
	return checkLength(name, prompt, conn.settings.MaxPromptChars, "SHIM_MAX_PROMPT_CHARS")
}

func (conn *connection) checkID(name, id string) error {
	return checkLength(name, id, conn.settings.MaxIDChars, "SHIM_MAX_ID_CHARS")
}

func checkLength(name, value string, limit config.Count, setting string) error {
	if count := utf8.RuneCountInString(value); count > int(limit) {
		return fmt.Errorf("%s has %d characters, and the limit is %d (%s)", name, count, limit, setting)
	}
	return nil
}

// agentName accepts any letter case.
func (conn *connection) agentName(given string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(given))
	if !slices.Contains(conn.settings.Agents(), name) {
		return "", fmt.Errorf("there is no agent %q: use one of %s", job.CutChars(given, 64), strings.Join(conn.settings.Agents(), ", "))
	}
	return name, nil
}

// agentsFor returns the one agent that was named, or else all that the caller may use.
func (conn *connection) agentsFor(given string) ([]string, error) {
	if given == "" {
		return conn.caller.Agents, nil
	}
	name, err := conn.agentName(given)
	if err == nil && !conn.caller.MayUse(name) {
		err = &job.Error{Code: job.ForbiddenAgent}
	}
	return []string{name}, err
}

const maxListLimit = 1000

// pageArguments are those of every list.
type pageArguments struct {
	Limit  *float64 `json:"limit"`
	Cursor string   `json:"cursor"`
}

var cursorShape = regexp.MustCompile(`^([0-9a-f]{16}/[0-9a-f]{8,32})?$`)

func (a pageArguments) page() (broker.Page, error) {
	limit := *cmp.Or(a.Limit, new(50.0))
	switch {
	case limit < 1:
		return broker.Page{}, errors.New("limit must be 1 or more")
	case !cursorShape.MatchString(a.Cursor):
		return broker.Page{}, errors.New("cursor must be the nextCursor of an earlier page")
	}
	return broker.Page{Cursor: a.Cursor, Limit: int(min(limit, maxListLimit))}, nil
}

// wordOf returns the one of words that was given in any letter case, or the first if none was.
func wordOf(name, given string, words ...string) (string, error) {
	for _, word := range words {
		if strings.EqualFold(word, strings.TrimSpace(given)) || given == "" {
			return word, nil
		}
	}
	return "", fmt.Errorf("%s must be one of %s", name, strings.Join(words, ", "))
}

// callerFor returns whose data a call is about: its own, unless an admin names another caller or all.
func (conn *connection) callerFor(name string, all bool) (string, error) {
	switch {
	case name == "" && !all || auth.IDOf(name) == conn.caller.ID && !all:
		return conn.caller.ID, nil
	case !conn.caller.Admin:
		return "", errors.New("only an admin may look at other callers")
	case name == "":
		return conn.caller.ID, nil
	}
	return auth.IDOf(name), nil
}
