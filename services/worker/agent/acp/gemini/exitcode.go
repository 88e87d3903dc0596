package gemini

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"time"
)

const (
	// The CLI records a call just after it has reported it as completed.
	recordPatience = 100 * time.Millisecond
	// recordBytes is the longest record that is looked for. It has the output of each call of one response.
	recordBytes = 2 << 20
)

// exitCodeLine is in what the model gets of a command that has failed, after its output.
var exitCodeLine = regexp.MustCompile(`\\nExit Code: (\d+)`)

var hasNoExitCode = regexp.MustCompile(`Command (moved to|is running in) background|\\nSignal: `)

// exitCode returns that of a command that has just ended, or nil if the transcript does not tell it.
func (t transcript) exitCode(callID string) *int {
	deadline := time.Now().Add(recordPatience)
	for size := int64(16 << 10); time.Now().Before(deadline); size = min(4*size, recordBytes) {
		if result := resultOf(t.tail(size), callID); result != nil {
			return exitCodeIn(result)
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

// resultOf returns a call's result from the last of the records that has it, or nil.
func resultOf(records []byte, callID string) json.RawMessage {
	for _, line := range slices.Backward(bytes.Split(records, []byte("\n"))) {
		var record struct {
			ToolCalls []struct {
				ID     string
				Result json.RawMessage
			}
		}
		if !bytes.Contains(line, []byte(callID)) || json.Unmarshal(line, &record) != nil {
			continue
		}
		for _, call := range record.ToolCalls {
			if call.ID == callID {
				return call.Result
			}
		}
	}
	return nil
}

func exitCodeIn(result []byte) *int {
	if hasNoExitCode.Match(result) {
		return nil
	}
	code := 0
	if matches := exitCodeLine.FindAllSubmatch(result, -1); matches != nil {
		code, _ = strconv.Atoi(string(matches[len(matches)-1][1])) // These are digits.
	}
	return &code
}
