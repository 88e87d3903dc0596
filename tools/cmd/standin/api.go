package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const retryDelay = 100 * time.Millisecond

// errRefused marks a failure that a retry would not mend.
var errRefused = errors.New("the model API refused the request")

// askModel asks the Messages API at ANTHROPIC_BASE_URL for the next step. It retries until ctx ends, unless the API refuses.
func askModel(ctx context.Context, entries []entry, attempt string) (response, error) {
	body, err := json.Marshal(object{
		"model":    "stand-in",
		"stream":   true,
		"messages": apiMessages(entries),
		"metadata": object{"user_id": attempt},
	})
	if err != nil {
		return response{}, err
	}
	for {
		next, err := post(ctx, body)
		if err == nil || errors.Is(err, errRefused) {
			return next, err
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return response{}, ctx.Err()
		}
	}
}

func apiMessages(entries []entry) []object {
	var messages []object
	add := func(role string, block object) {
		messages = append(messages, object{"role": role, "content": []object{block}})
	}
	for _, e := range entries {
		if e.isPrompt() {
			add("user", object{"type": "text", "text": e.prompt})
			continue
		}
		add("assistant", toolUseBlock(e.call.id, e.call.command))
		add("user", object{"type": "tool_result", "tool_use_id": e.call.id, "content": e.result})
	}
	return messages
}

func post(ctx context.Context, body []byte) (response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv("ANTHROPIC_BASE_URL")+"/v1/messages", bytes.NewReader(body))
	if err != nil {
		return response{}, fmt.Errorf("%w: %w", errRefused, err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Anthropic-Version", "2023-06-01")
	request.Header.Set("X-Api-Key", os.Getenv("ANTHROPIC_API_KEY"))
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return response{}, err
	}
	defer reply.Body.Close()
	switch {
	case reply.StatusCode == http.StatusOK:
		return readStream(reply.Body)
	case reply.StatusCode == http.StatusTooManyRequests, reply.StatusCode >= http.StatusInternalServerError:
		return response{}, errors.New(reply.Status)
	}
	reason, _ := io.ReadAll(reply.Body) // The status says enough if the body breaks off.
	return response{}, fmt.Errorf("%w: %s: %s", errRefused, reply.Status, reason)
}

// streamEvent has the fields that the stand-in reads from any event of a response.
type streamEvent struct {
	Type  string
	Block struct{ ID string } `json:"content_block"`
	Delta struct {
		Text  string
		Input string `json:"partial_json"`
	}
}

// readStream reads a response. Claude Code starts a tool as soon as its block has ended, so such a call stands even if the
// stream then breaks off.
func readStream(stream io.Reader) (response, error) {
	var next response
	var callID, arguments string
	isWhole := false
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		var event streamEvent
		if json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data: ")), &event) != nil {
			continue
		}
		switch event.Type {
		case "content_block_start":
			callID = event.Block.ID
			arguments = ""
		case "content_block_delta":
			next.text += event.Delta.Text
			arguments += event.Delta.Input
		case "content_block_stop":
			if callID != "" {
				var input struct{ Command string }
				_ = json.Unmarshal([]byte(arguments), &input) // Another tool than Bash becomes a command that does nothing.
				next.calls = append(next.calls, call{id: callID, command: input.Command})
			}
		case "message_stop":
			isWhole = true
		}
	}
	if !isWhole && len(next.calls) == 0 {
		return response{}, io.ErrUnexpectedEOF
	}
	return next, nil
}
