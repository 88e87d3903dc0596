package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/agentshim/agentshim/tools/scripted"
)

type object = map[string]any

type input struct {
	Type      string `json:"type"`
	UUID      string `json:"uuid"`
	RequestID string `json:"request_id"`
	Request   struct{ Subtype string }
	Message   struct{ Content string }
}

type imitation struct {
	transcript string
	prompts    []string
	interrupts chan struct{}
}

func imitate() error {
	flag := os.Args[len(os.Args)-2]
	id := os.Args[len(os.Args)-1]
	c := &imitation{
		transcript: filepath.Join(os.Getenv("CLAUDE_CONFIG_DIR"), "projects", os.Getenv("CLAUDE_CODE_PROJECT_DIR_NAME"), id+".jsonl"),
		interrupts: make(chan struct{}, 1),
	}
	if delay, err := time.ParseDuration(os.Getenv("STANDIN_START_DELAY")); err == nil {
		time.Sleep(delay)
	}
	megabytes, _ := strconv.Atoi(os.Getenv("STANDIN_MEMORY_MB"))
	defer runtime.KeepAlive(bytes.Repeat([]byte{1}, megabytes<<20))
	if flag == "--resume" {
		if err := c.load(); err != nil {
			return err
		}
	}
	messages := make(chan input)
	go c.read(messages)
	for message := range messages {
		if err := c.answer(message); err != nil {
			return err
		}
	}
	return nil
}

func (c *imitation) load() error {
	stored, err := os.ReadFile(c.transcript)
	if err != nil {
		return errors.New("No conversation found") //nolint:staticcheck // Claude Code's own words
	}
	for line := range strings.Lines(string(stored)) {
		var prompt string
		if json.Unmarshal([]byte(line), &prompt) == nil {
			c.prompts = append(c.prompts, prompt)
		}
	}
	return nil
}

func (c *imitation) read(messages chan<- input) {
	defer close(messages)
	for lines := json.NewDecoder(bufio.NewReader(os.Stdin)); ; {
		var in input
		if lines.Decode(&in) != nil {
			return
		}
		switch {
		case in.Type == "user":
			messages <- in
		case in.Request.Subtype == "interrupt":
			c.interrupts <- struct{}{}
		default:
			emit(object{"type": "control_response", "response": object{"subtype": "success", "request_id": in.RequestID}})
		}
	}
}

func (c *imitation) answer(in input) error {
	prompt := in.Message.Content
	c.prompts = append(c.prompts, prompt)
	// STANDIN_JOURNAL gets each prompt at once, whatever becomes of the turn.
	if err := errors.Join(appendLine(os.Getenv("STANDIN_JOURNAL"), prompt), c.writeDown(prompt)); err != nil {
		return err
	}
	if strings.Contains(prompt, "[[crash]]") {
		return errors.New("the stand-in crashed")
	}
	var steps int
	_, _ = fmt.Sscanf(prompt, "[[busy %d]]", &steps) // that many tool calls, which do nothing
	for step := range steps {
		callTool(strconv.Itoa(step), fmt.Sprint("step ", step+1), func() error { return nil })
	}
	request := &scripted.Request{Prompts: c.prompts}
	reply := scripted.Decide(request)
	for ; reply.Tool != nil; reply = scripted.Decide(request) {
		request.Fresh = append(request.Fresh, runShell(fmt.Sprint(len(request.Fresh)), reply.Tool.Rest))
	}
	say := func() {
		emit(object{"type": "stream_event", "event": object{"delta": object{"text": reply.Text}}})
	}
	if reply.Stall {
		say()
		reply.Wait = time.Hour
	}
	select {
	case <-time.After(reply.Wait):
		say()
		emit(object{
			"type": "result", "subtype": "success", "user_message_uuid": in.UUID, "result": reply.Text,
			"model_usage_since_last_result": object{"stand-in": object{"inputTokens": scripted.InputTokens, "outputTokens": scripted.OutputTokens}},
		})
	case <-c.interrupts:
		emit(object{"type": "result", "subtype": "error_during_execution", "is_error": true})
	}
	return nil
}

// writeDown adds the prompt to the transcript, or does that badly if the prompt says so.
func (c *imitation) writeDown(prompt string) error {
	if strings.Contains(prompt, "[[unwritten]]") {
		return nil
	}
	if strings.Contains(prompt, "[[overwrite]]") {
		if err := os.Truncate(c.transcript, 0); err != nil {
			return err
		}
	}
	return appendLine(c.transcript, prompt)
}

func callTool(id, command string, run func() error) {
	block := func(role string, b object) { emit(object{"type": role, "message": object{"content": []object{b}}}) }
	block("assistant", object{"type": "tool_use", "id": id, "name": "Bash", "input": object{"command": command}})
	block("user", object{"type": "tool_result", "tool_use_id": id, "is_error": run() != nil})
}

func runShell(id, command string) string {
	var output []byte
	callTool(id, command, func() (err error) {
		output, err = exec.Command("bash", "-c", command).CombinedOutput()
		return err
	})
	return strings.TrimSpace(string(output))
}

func appendLine(path, text string) error {
	if path == "" {
		return nil
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // the open says if it mattered
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(text), file.Close())
}

func emit(message object) { _ = json.NewEncoder(os.Stdout).Encode(message) }
