package httpio

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
)

func serveSpliced(t *testing.T, reply func(*http.Request) any) []byte {
	response := httptest.NewRecorder()
	Splicing(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		encoded, err := json.Marshal(reply(r))
		if err != nil || len(encoded) > 1000 {
			t.Errorf("the encoder saw %d bytes, and gave %v", len(encoded), err)
		}
		_, _ = w.Write(encoded)
	})).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response.Body.Bytes()
}

func TestASplicedResultDecodesAsThePlainOne(t *testing.T) {
	newResult := func() api.ToolResult {
		text := strings.Repeat("한\x00\"\\\n<", longestInline)
		binary := bytes.Repeat([]byte{0xff, 0, 1, 2}, longestInline+1)
		return api.ToolResult{
			Content:    []api.Content{{Text: text}, {Data: binary}, {Resource: &api.Resource{Blob: binary[1:]}}},
			Structured: json.RawMessage(`{"a":"` + strings.Repeat("b", longestInline) + `"}`),
		}
	}
	var got api.ToolResult
	testenv.Must(t, json.Unmarshal(serveSpliced(t, func(r *http.Request) any { return SpliceResult(r.Context(), newResult()) }), &got))
	want := newResult()
	if !cmp.Equal(got, want, cmp.Comparer(bytes.Equal)) {
		t.Error("the results differ")
	}
}

func TestAStreamMaySplitCharacters(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(rt *rapid.T) {
		text := rapid.String().Draw(rt, "text")
		size := rapid.IntRange(1, 5).Draw(rt, "size")
		encoded := serveSpliced(t, func(r *http.Request) any {
			return SpliceStream(r.Context(), func(out io.Writer) error {
				for piece := range slices.Chunk([]byte(text), size) {
					_, _ = out.Write(piece)
				}
				return nil
			})
		})
		var got string
		if err := json.Unmarshal(encoded, &got); err != nil || got != text {
			rt.Fatalf("got %s, %v", encoded, err)
		}
	})
}

func TestAStreamThatFailsBreaksTheConnection(t *testing.T) {
	defer func() {
		if cause, _ := recover().(error); !errors.Is(cause, http.ErrAbortHandler) {
			t.Errorf("the handler ended with %v", cause)
		}
	}()
	serveSpliced(t, func(r *http.Request) any {
		return SpliceStream(r.Context(), func(io.Writer) error { return errors.New("damaged") })
	})
}
