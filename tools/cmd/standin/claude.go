package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/google/uuid"
)

type object = map[string]any

// maxQueued is above the number of messages that a turn takes.
const maxQueued = 1000

// input is a message from the worker, in Claude Code's stream-json format.
type input struct {
	Type      string `json:"type"`
	UUID      string `json:"uuid"`
	RequestID string `json:"request_id"`
	Request   struct{ Subtype string }
	Message   struct{ Content string }
	// IsComposed says that the content is a prompt, even if it looks like a command.
	IsComposed bool `json:"client_composed"`
}

// message is a user message, with a context that an interrupt ends.
type message struct {
	input
	ctx context.Context
}

// runFakeClaude speaks as much of Claude Code's protocol as the worker needs for one conversation, until stdin ends.
// The last two arguments are a flag and the session's id.
func runFakeClaude(args []string) error {
	if len(args) < 2 {
		return errors.New("the arguments must end in --session-id ID or --resume ID")
	}
	sessionFlag := args[len(args)-2]
	history := newTranscript(args[len(args)-1])

	if delay, err := time.ParseDuration(os.Getenv("STANDIN_START_DELAY")); err == nil {
		time.Sleep(delay)
	}
	megabytes, _ := strconv.Atoi(os.Getenv("STANDIN_MEMORY_MB")) // An unset variable means none.
	ballast := bytes.Repeat([]byte{1}, megabytes<<20)
	defer runtime.KeepAlive(ballast)

	if sessionFlag == "--resume" {
		if err := history.load(); err != nil {
			return err
		}
	}
	messages := make(chan message, maxQueued)
	go readStdin(messages)
	for m := range messages {
		if m.Message.Content == "/clear" && !m.IsComposed {
			id := uuid.NewString()
			history = newTranscript(id)
			emit(object{"type": "result", "subtype": "success", "session_id": id})
		} else if err := runTurn(m.ctx, history, m.input); err != nil {
			return err
		}
	}
	return nil
}

// readStdin passes on user messages, and acknowledges every control request. It closes messages when stdin ends.
func readStdin(messages chan<- message) {
	defer close(messages)
	decoder := json.NewDecoder(bufio.NewReader(os.Stdin))
	var interrupts []context.CancelFunc
	for {
		var in input
		if decoder.Decode(&in) != nil {
			return
		}
		if in.Type == "user" {
			if arrivals := os.Getenv("STANDIN_ARRIVALS"); arrivals != "" {
				_ = appendJSONLine(arrivals, time.Now().UnixNano()) // Whoever reads the file misses the line.
			}
			ctx, cancel := context.WithCancel(context.Background())
			interrupts = append(interrupts, cancel)
			emit(object{"type": "command_lifecycle"})
			messages <- message{input: in, ctx: ctx}
			continue
		}
		emit(object{"type": "control_response", "response": object{"subtype": "success", "request_id": in.RequestID}})
		if in.Request.Subtype == "interrupt" {
			for _, interrupt := range interrupts {
				interrupt()
			}
			interrupts = nil
		}
	}
}

func emitToolUse(id, command string) {
	emitBlock("assistant", toolUseBlock(id, command))
}

func toolUseBlock(id, command string) object {
	return object{"type": "tool_use", "id": id, "name": "Bash", "input": object{"command": command}}
}

func emitToolResult(id string, failed bool) {
	emitBlock("user", object{"type": "tool_result", "tool_use_id": id, "is_error": failed})
}

func emitBlock(role string, block object) {
	emit(object{"type": role, "message": object{"content": []object{block}}})
}

func emitText(text string) {
	emit(object{"type": "stream_event", "event": object{"delta": object{"text": text}}})
}

func emit(message object) {
	_ = json.NewEncoder(os.Stdout).Encode(message) // It fails only if the worker has gone.
}

func appendJSONLine(path string, value any) error {
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // If the folder is still missing, opening the file reports it.
	// A test may put a pipe there.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	err = json.NewEncoder(file).Encode(value)
	return errors.Join(err, file.Close())
}
