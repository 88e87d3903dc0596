package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// transcript is a conversation, and the file that keeps it. Each line is a prompt, as a JSON string, or else a toolLine.
type transcript struct {
	path string
	// entries leave out the calls that have no result, as Claude Code does when it resumes.
	entries []entry
	// isUnwritten keeps what is added out of the file.
	isUnwritten bool
}

// entry is a prompt, or else a tool call with its result.
type entry struct {
	prompt string
	call   call
	result string
}

func (e entry) isPrompt() bool { return e.call.id == "" }

// call is a shell command that the model has asked for.
type call struct {
	id      string
	command string
}

// toolLine is a call, which has an ID, or a result, which has the ResultOf.
type toolLine struct {
	ID       string `json:"id,omitempty"`
	Command  string `json:"command,omitempty"`
	ResultOf string `json:"tool_use_id,omitempty"`
	Output   string `json:"output,omitempty"`
}

func newTranscript(sessionID string) *transcript {
	project := filepath.Join(os.Getenv("CLAUDE_CONFIG_DIR"), "projects", os.Getenv("CLAUDE_CODE_PROJECT_DIR_NAME"))
	return &transcript{path: filepath.Join(project, sessionID+".jsonl")}
}

func (t *transcript) load() error {
	stored, err := os.ReadFile(t.path)
	if err != nil {
		return errors.New("No conversation found") //nolint:staticcheck // These are Claude Code's own words.
	}
	calls := map[string]call{}
	for line := range strings.Lines(string(stored)) {
		var prompt string
		if json.Unmarshal([]byte(line), &prompt) == nil {
			t.entries = append(t.entries, entry{prompt: prompt})
			continue
		}
		var tool toolLine
		_ = json.Unmarshal([]byte(line), &tool) // A line that was cut off is neither a call nor a result.
		if tool.ID != "" {
			calls[tool.ID] = call{id: tool.ID, command: tool.Command}
		} else if answered, ok := calls[tool.ResultOf]; ok {
			t.entries = append(t.entries, entry{call: answered, result: tool.Output})
		}
	}
	return nil
}

func (t *transcript) addPrompt(prompt string) error {
	t.entries = append(t.entries, entry{prompt: prompt})
	return t.write(prompt)
}

func (t *transcript) addCall(c call) error {
	return t.write(toolLine{ID: c.id, Command: c.command})
}

func (t *transcript) addResult(c call, output string) error {
	t.entries = append(t.entries, entry{call: c, result: output})
	return t.write(toolLine{ResultOf: c.id, Output: output})
}

func (t *transcript) write(line any) error {
	if t.isUnwritten {
		return nil
	}
	return appendJSONLine(t.path, line)
}
