package unattended_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/forge/forgetest"
	"github.com/agentshim/agentshim/tools/rig"
)

const (
	branch = "agentshim/fix"
	check  = "grep right sum"
	// severalLooks is long enough for news to be found.
	severalLooks = 1500 * time.Millisecond
)

// project is a repository on a forge, and a bot that works on it with nothing but curl.
type project struct {
	forgetest.Forge
	t       *testing.T
	rig     *rig.Rig
	agent   string
	gateway *rig.Service
}

func newProject(t *testing.T, r *rig.Rig, agent string, host forgetest.Forge) *project {
	p := &project{Forge: host, t: t, rig: r, agent: agent}
	r.Env = r.Env.With(host.Settings(), rig.Env{
		"SHIM_ALLOWED_REPOS": host.RepoURL(),
		"SHIM_FOLLOW_S":      "0.2",
		"SHIM_FOLLOW_ROUNDS": "10",
		"SHIM_LEASE_S":       "2",
		"SHIM_ISOLATION":     "context",
		"SHIM_CALLERS_FILE":  filepath.Join(testenv.Dir(t), "callers.yaml"),
	})
	p.giveRights("push: true")
	r.Model.Interpret = actOnNews
	return p
}

func (p *project) giveRights(rights string) {
	const file = "callers:\n  - {name: bot, token_sha256: %x, repos: [%q], %s}\n"
	testenv.Write(p.t, p.rig.Env["SHIM_CALLERS_FILE"], fmt.Sprintf(file, sha256.Sum256([]byte("bot")), p.RepoURL(), rights))
}

// actOnNews plays a model that runs the commands which it is given, and obeys maintainers.
func actOnNews(prompt string) string {
	var commands []string
	for line := range strings.SplitSeq(prompt, "\n") {
		if command, isGiven := strings.CutPrefix(line, "    git "); isGiven {
			commands = append(commands, "git "+command)
		}
	}
	merge := strings.Join(commands, "; ")
	switch {
	case strings.HasPrefix(prompt, "The check has failed"):
		return "[[shell echo right > sum]] [[say Mended.]]"
	case strings.Contains(prompt, "| lint: bad style"):
		return "[[shell echo fine > style]] [[wait 1s]] [[say Styled for @team.]]"
	case strings.Contains(prompt, "The branch conflicts with main"):
		return "[[shell " + merge + "; echo right, and as on main > sum; git commit -qam Merge]] [[say Resolved.]]"
	case len(commands) > 0:
		return "[[shell " + merge + "; cp theirs copied]] [[say Merged.]]"
	}
	return prompt
}

// curl returns the body of the answer, whatever its status.
func (p *project) curl(path string, args rig.Args) string {
	p.t.Helper()
	body, err := json.Marshal(args)
	testenv.Must(p.t, err)
	cmd := exec.Command("curl", "-q", "-sS", "--noproxy", "*", "-H", "Authorization: Bearer bot",
		"-H", "Content-Type: application/json", "--data-binary", string(body), p.gateway.URL+path)
	answer, err := cmd.Output()
	testenv.Must(p.t, err)
	return string(answer)
}

func (p *project) send(args rig.Args) api.Turn {
	p.t.Helper()
	args["agent"] = p.agent
	args["context_id"] = "c"
	answer := p.curl("/v1/messages", args)
	var turn api.Turn
	if err := json.Unmarshal([]byte(answer), &turn); err != nil || turn.JobID == "" {
		p.t.Fatal(answer)
	}
	return turn
}

func (p *project) tryToOpen(args rig.Args) string {
	p.t.Helper()
	for name, value := range map[string]string{"branch": "fix", "title": "Fix the sum"} {
		if args[name] == nil {
			args[name] = value
		}
	}
	return p.curl("/v1/conversations/c/pull-request", args)
}

func (p *project) open(args rig.Args) api.PushResult {
	p.t.Helper()
	answer := p.tryToOpen(args)
	var opened api.PushResult
	if err := json.Unmarshal([]byte(answer), &opened); err != nil || opened.Number == 0 {
		p.t.Fatal(answer)
	}
	return opened
}

// pull returns the only pull request.
func (p *project) pull() forge.PullRequest {
	p.t.Helper()
	all := p.PullRequests()
	rig.Equal(p.t, len(all), 1)
	return all[0]
}

// awaitReply returns the reply with that number, from 1, which has to be the last.
func (p *project) awaitReply(count int) string {
	p.t.Helper()
	number := p.pull().Number
	var replies []string
	testenv.Eventually(p.t, 90*time.Second, fmt.Sprint("reply ", count), func() bool {
		time.Sleep(100 * time.Millisecond)
		replies = p.Replies(number)
		return len(replies) >= count
	})
	rig.Equal(p.t, replies[count:], []string{})
	return replies[count-1]
}

// told returns all that the model has been sent.
func (p *project) told() string {
	var all strings.Builder
	for _, request := range p.rig.Model.Requests("") {
		all.WriteString(request.Body)
	}
	return all.String()
}
