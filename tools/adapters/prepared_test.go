package adapters_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// varying matches what differs between any two sessions: the names of folders, IDs and times.
var varying = regexp.MustCompile(`[0-9a-f]{24,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|agentshim\d+|shimtest\d+|\d{10,}(\.\d+)?` +
	`|\.[0-9a-f]{3}; cc_entrypoint`) // Claude Code adds a hash of the first message to its version.

// clearCommand matches the three parts in which Claude Code tells its model of the /clear that had it read the commits again.
var clearCommand = regexp.MustCompile(
	`\{"type":"text","text":"\\u003c(local-command-caveat|command-name|local-command-stdout)\\u003e[^"]*"\},`)

// The first change must restart no CLI. Each of the others is read by some CLI at its start.
func TestSlowTheFirstRequestAfterACatchUpIsThatOfAFreshStart(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		origin := testenv.Dir(t)
		instructions := func(text string) map[string]string {
			text += "\nSee @docs/style.md\n"
			return map[string]string{"CLAUDE.md": text, "AGENTS.md": text, "GEMINI.md": text}
		}
		testenv.Commit(t, origin, instructions("First rules."))
		testenv.Commit(t, origin, map[string]string{"docs/style.md": "First style.", "main.go": "first"})
		r.Env = r.Env.With(rig.Env{"SHIM_ISOLATION": "context", "SHIM_ALLOWED_REPOS": "file://" + origin})
		fresh := r.Serve(rig.Env{"SHIM_DATA_DIR": testenv.Dir(t)}).Client()

		agentsFile := filepath.Join(testenv.Dir(t), "agents.yaml")
		testenv.Write(t, agentsFile, fmt.Sprintf("repos: [{url: 'file://%s', prepared: 1}]\n", origin))
		address := testenv.FreeAddress()
		ahead := r.Serve(rig.Env{"SHIM_DATA_DIR": testenv.Dir(t), "SHIM_AGENTS_FILE": agentsFile, "SHIM_METRICS_LISTEN": address})
		waitFor := func(series string) {
			t.Helper()
			isReported := func() bool { return strings.Contains(rig.Get("http://"+address+"/metrics"), series) }
			testenv.Eventually(t, 2*time.Minute, series, isReported)
		}
		firstRequest := func(talk *rig.Conversation) string {
			talk.Say("[[note kept]]", rig.Args{"repo": "file://" + origin, "permission": "edit"})
			return forTheModel(t, lastRequest(t, r).Body)
		}

		var talk *rig.Conversation
		changes := []map[string]string{
			{"main.go": "second"},
			{"added.go": "new"},
			{"docs/style.md": "Second style."},
			instructions("Second rules."),
			{".agents/skills/deploy/SKILL.md": "---\nname: deploy\ndescription: Deploys.\n---\n", ".claude/rules/a.md": "A rule."},
		}
		for i, change := range changes {
			waitFor(`agentshim_prepared_workspaces{agent="` + agent + `"} 1`)
			testenv.Commit(t, origin, change)
			talk = ahead.Client().Talk(agent)
			wantSameText(t, firstRequest(talk), firstRequest(fresh.Talk(agent)))
			waitFor(fmt.Sprintf(`agentshim_prepared_total{agent=%q,result="caught_up"} %d`, agent, i+1))
			if i == 0 {
				waitFor(`agentshim_starts_total{agent="` + agent + `",start="spare"} 1`)
				// The conversation resumes in a new process, under whichever ID the CLI has now.
				talk.Recalls("kept", rig.Args{"permission": "read"})
			}
		}

		// The CLI that was started ahead must leave nothing in the way of a resumed session.
		from := talk.Say("again").ContextID
		waitFor(`agentshim_prepared_workspaces{agent="` + agent + `"} 1`)
		ahead.Client().Talk(agent).Recalls("kept", rig.Args{"fork_from": from})
		waitFor(`agentshim_prepared_total{agent="` + agent + `",result="hit"} 1`)
	})
}

// forTheModel returns a request's body without what varies, and without Codex's metadata, whose order does.
func forTheModel(t *testing.T, body string) string {
	var fields map[string]json.RawMessage
	testenv.Must(t, json.Unmarshal([]byte(body), &fields))
	delete(fields, "client_metadata")
	encoded, err := json.Marshal(fields)
	testenv.Must(t, err)
	return varying.ReplaceAllString(clearCommand.ReplaceAllString(string(encoded), ""), "X")
}

// wantSameText shows where two long texts begin to differ.
func wantSameText(t *testing.T, got, want string) {
	t.Helper()
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if got != want {
		t.Errorf("got  %.400s\nwant %.400s", got[max(same-200, 0):], want[max(same-200, 0):])
	}
}
