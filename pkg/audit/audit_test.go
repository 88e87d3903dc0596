package audit_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

func newLog(t *testing.T, env map[string]string) (*audit.Log, *bytes.Buffer) {
	env["HOME"] = t.TempDir()
	settings, err := config.Load(env)
	testenv.Must(t, err)
	var stdout bytes.Buffer
	log := &audit.Log{Profiles: config.NewProfiles(settings), Stdout: &stdout}
	t.Cleanup(log.Close)
	return log, &stdout
}

func TestALineHoldsOnlyAsMuchTextAsTheOperatorAsksFor(t *testing.T) {
	long := strings.Repeat("x", 300)
	tests := []struct {
		amount string
		state  job.State
		// want is the line's type, and field the only one that may hold text.
		want, field, text string
	}{
		{"none", job.Dispatched, "request", "", ""},
		{"none", job.Completed, "response", "", ""},
		{"preview", job.Dispatched, "request", "prompt_preview", long[:200]},
		{"preview", job.Completed, "response", "response_preview", long[:200]},
		{"full", job.Dispatched, "request", "prompt_text", long},
		{"full", job.Completed, "response", "response_text", long},
	}
	for _, test := range tests {
		log, stdout := newLog(t, map[string]string{"SHIM_LOG_DIR": config.LogToStdout, "SHIM_LOG_TEXT": test.amount})
		log.Record(t.Context(), &job.Job{
			State:   test.state,
			Request: job.Request{Prompt: job.TextPrompt(long)},
			Result:  job.Result{Output: job.Text{Inline: long}},
		})
		var line map[string]any
		testenv.Must(t, json.Unmarshal(stdout.Bytes(), &line))
		if line["type"] != test.want || (test.field != "" && line[test.field] != test.text) {
			t.Errorf("with %s, a %s job gives %s", test.amount, test.state, stdout)
		}
		delete(line, test.field)
		if rest, _ := json.Marshal(line); bytes.Contains(rest, []byte("xxx")) {
			t.Errorf("with %s, a %s job has text in another field: %s", test.amount, test.state, rest)
		}
	}
}

func TestOpeningTodaysFileDeletesOnlyOldLogs(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, filepath.Join(dir, "mcp-2020-01-01.jsonl"), "")
	testenv.Write(t, filepath.Join(dir, "a-note.txt"), "")
	log, _ := newLog(t, map[string]string{"SHIM_LOG_DIR": dir})
	log.Record(t.Context(), &job.Job{})

	files, err := os.ReadDir(dir)
	testenv.Must(t, err)
	if len(files) != 2 || files[0].Name() != "a-note.txt" || files[1].Name() == "mcp-2020-01-01.jsonl" {
		t.Errorf("the folder holds %v, want the note and today's log", files)
	}
}
