package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/agentshim/agentshim/tools/scripted"
)

// response is one step of the model's: tool calls, or else the answer.
type response struct {
	calls []call
	text  string
}

// runTurn takes a prompt to its result. An interrupt ends ctx.
func runTurn(ctx context.Context, history *transcript, in input) error {
	attempt := strconv.FormatInt(time.Now().UnixNano(), 10)
	if err := takePrompt(history, in.Message.Content); err != nil {
		return err
	}
	for ctx.Err() == nil {
		next, err := nextStep(ctx, history.entries, attempt)
		if errors.Is(err, errRefused) {
			emit(object{"type": "result", "subtype": "success", "is_error": true, "result": err.Error()})
			return nil
		}
		if err != nil {
			break
		}
		if len(next.calls) == 0 {
			emitAnswer(in.UUID, next.text)
			return nil
		}
		if err := runCalls(ctx, history, next.calls, attempt); err != nil {
			return err
		}
	}
	emit(object{"type": "result", "subtype": "error_during_execution", "is_error": true})
	return nil
}

func nextStep(ctx context.Context, entries []entry, attempt string) (response, error) {
	if os.Getenv("STANDIN_ASKS_MODEL") != "" {
		return askModel(ctx, entries, attempt)
	}
	return followScript(ctx, entries)
}

// reportCall sends a command to the address in STANDIN_CALLS_TO, if that is set.
func reportCall(command string) error {
	address := os.Getenv("STANDIN_CALLS_TO")
	if address == "" {
		return nil
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(conn, command)
	return errors.Join(err, conn.Close())
}

// takePrompt records the prompt, and acts on the stand-in's own directives.
func takePrompt(history *transcript, prompt string) error {
	if journal := os.Getenv("STANDIN_JOURNAL"); journal != "" {
		if err := appendJSONLine(journal, prompt); err != nil {
			return err
		}
	}
	history.isUnwritten = strings.Contains(prompt, "[[unwritten]]")
	if strings.Contains(prompt, "[[overwrite]]") {
		if err := os.Truncate(history.path, 0); err != nil {
			return err
		}
	}
	if err := history.addPrompt(prompt); err != nil {
		return err
	}
	if strings.Contains(prompt, "[[crash]]") {
		return errors.New("the stand-in crashed")
	}
	return reportBusyCalls(history, prompt)
}

// reportBusyCalls reports the tool calls that a [[busy N]] at the start of the prompt asks for.
// The transcript gets only their results, so that they are no steps of the script when it is loaded.
func reportBusyCalls(history *transcript, prompt string) error {
	var count int
	_, _ = fmt.Sscanf(prompt, "[[busy %d]]", &count) // Without the directive, count stays zero.
	for i := range count {
		id := fmt.Sprintf("%d.%d", len(history.entries), i)
		emitToolUse(id, fmt.Sprint("step ", i+1))
		if err := history.write(toolLine{ResultOf: id}); err != nil {
			return err
		}
		emitToolResult(id, false)
	}
	return nil
}

// runCalls runs the calls one at a time, up to an interrupt.
func runCalls(ctx context.Context, history *transcript, calls []call, attempt string) error {
	for _, c := range calls {
		if ctx.Err() != nil {
			break
		}
		if err := reportCall(c.command); err != nil {
			return err
		}
		if err := history.addCall(c); err != nil {
			return err
		}
		emitToolUse(c.id, c.command)
		output, failed := runCommand(ctx, c.command, attempt)
		if err := history.addResult(c, output); err != nil {
			return err
		}
		emitToolResult(c.id, failed)
	}
	return nil
}

// runCommand does not wait for an interrupted command, whose children may hold its output open.
func runCommand(ctx context.Context, command, attempt string) (output string, failed bool) {
	type outcome struct {
		output []byte
		err    error
	}
	cmd := exec.CommandContext(ctx, "bash", "-c", command)
	cmd.Env = append(os.Environ(), "STANDIN_ATTEMPT="+attempt)
	ended := make(chan outcome, 1)
	go func() {
		output, err := cmd.CombinedOutput()
		ended <- outcome{output: output, err: err}
	}()
	select {
	case result := <-ended:
		return strings.TrimSpace(string(result.output)), result.err != nil
	case <-ctx.Done():
		return "[Request interrupted by user for tool use]", true
	}
}

func emitAnswer(messageID, text string) {
	emitText(text)
	usage := object{"inputTokens": scripted.InputTokens, "outputTokens": scripted.OutputTokens}
	emit(object{
		"type":                          "result",
		"subtype":                       "success",
		"user_message_uuid":             messageID,
		"result":                        text,
		"model_usage_since_last_result": object{"stand-in": usage},
	})
}
