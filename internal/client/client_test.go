package client

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
)

func TestCallReportsEachKindOfFailure(t *testing.T) {
	for want, gateway := range map[string]http.HandlerFunc{
		"job not found":  respond(http.StatusOK, "application/json", `{"content":[{"text":"job not found"}],"isError":true}`),
		"gave no result": respond(http.StatusOK, "application/json", `{}`),
		"not allowed":    respond(http.StatusForbidden, "application/json", `{"error":"not allowed"}`),
	} {
		err := newTestClient(t, gateway).Call(t.Context(), "kill_job", nil, new(any))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadJobJoinsThePages(t *testing.T) {
	pages := map[float64]string{2: `{"text":"cd","nextOffset":4}`, 4: `{"text":"e","nextOffset":null}`}
	client := newTestClient(t, func(w http.ResponseWriter, r *http.Request) {
		var args api.ReadJob
		_ = json.NewDecoder(r.Body).Decode(&args)
		_ = json.NewEncoder(w).Encode(api.ToolResult{Content: []api.Content{{Text: pages[args.Offset]}}})
	})
	var text strings.Builder
	testenv.Must(t, client.ReadJob(t.Context(), api.ReadJob{TextRange: api.TextRange{Offset: 2}}, &text))
	if text.String() != "cde" {
		t.Errorf("the text is %q", text.String())
	}
}

func TestFollowGoesOnWhereItsStreamBroke(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const last = `{"job":{"provider":"codex"},"events":[{"text":"b"}],"next":2,"result":{"output":"ab","new":1}}`
		attempts := []http.HandlerFunc{
			respond(http.StatusOK, "", `{"events":[{"text":"a"}],"next":1,"crashes":2}`+"\n"+`{"events":[{"te`),
			respond(http.StatusBadGateway, "", ""),
			respond(http.StatusOK, "", last),
		}
		var queries []string
		client := newFakeClient(func(r *http.Request) (*http.Response, error) {
			queries = append(queries, r.URL.RawQuery)
			return record(attempts[len(queries)-1], r), nil
		})
		text := ""
		result, err := client.Follow(t.Context(), "j", 0, func(update api.JobUpdate) { text += update.Events[0].Text })
		testenv.Must(t, err)

		got := fmt.Sprintf("%s %s %s %s %s", queries, text, result.Agent, result.Output, result.Raw)
		want := `[from=0&crashes=0 from=1&crashes=2 from=1&crashes=2] ab codex ab {"output":"ab","new":1}`
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestFollowGivesUpAtOnceOnARefusalAndLaterOnAnOutage(t *testing.T) {
	for status, want := range map[int]time.Duration{http.StatusNotFound: 0, http.StatusServiceUnavailable: reconnectTimeout} {
		synctest.Test(t, func(t *testing.T) {
			client := newFakeClient(func(r *http.Request) (*http.Response, error) { return record(respond(status, "", ""), r), nil })
			start := time.Now()
			_, err := client.Follow(t.Context(), "j", api.NoEvents, nil)
			if took := time.Since(start).Truncate(time.Second); err == nil || took != want {
				t.Errorf("status %d gave %v after %v, want an error after %v", status, err, took, want)
			}
		})
	}
}
