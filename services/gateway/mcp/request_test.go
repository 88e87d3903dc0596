package mcp

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestABatchHasALimit(t *testing.T) {
	batchOf := func(size int) []byte { return []byte(" [" + strings.Repeat(`{"id":1},`, size-1) + "7]") }
	fits := checkBatch(batchOf(maxBatch))
	tooLong := checkBatch(batchOf(maxBatch + 1))
	if fits != nil || tooLong == nil {
		t.Errorf("got %v at the limit, and %v above it", fits, tooLong)
	}
}

func FuzzSplitCall(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"a","arguments":{"text":"<"},"_meta":{"b":1}}}`)
	f.Add(`{"method":"tools/call","params":null}`)
	f.Add(`{"method":"tools/list","params":{"arguments":1}}`)
	f.Add(`[{"method":"tools/call"}]`)
	decode := func(text []byte) (value any) {
		decoder := json.NewDecoder(strings.NewReader(string(text)))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // what is malformed stays nil
		return value
	}
	f.Fuzz(func(t *testing.T, body string) {
		rest, arguments := splitCall([]byte(body))
		joined := decode(rest)
		if arguments != nil {
			joined.(map[string]any)["params"].(map[string]any)["arguments"] = decode(arguments)
		}
		if differs := cmp.Diff(decode([]byte(body)), joined); differs != "" {
			t.Errorf("the parts differ from the whole (-want +got):\n%s", differs)
		}
	})
}
