package unattended_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/forge/forgetest"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestATaskBecomesAPullRequestThatIsFollowedUp(t *testing.T) {
	t.Parallel()
	t.Run("gitea", func(t *testing.T) { followUp(t, "claude", forgetest.Gitea) })
	t.Run("github app", func(t *testing.T) { followUp(t, "codex", forgetest.GitHubApp) })
	t.Run("gitlab", func(t *testing.T) { followUp(t, "codex", forgetest.GitLab) })
}

func TestSlowEachAgentFollowsAPullRequestUp(t *testing.T) {
	t.Run("codex", func(t *testing.T) { followUp(t, "codex", forgetest.Gitea) })
	t.Run("gemini", func(t *testing.T) { followUp(t, "gemini", forgetest.Gitea) })
	t.Run("github token", func(t *testing.T) { followUp(t, "claude", forgetest.GitHub) })
}

func followUp[Forge forgetest.Forge](t *testing.T, agent string, start func(testing.TB) Forge) {
	t.Parallel()
	p := newProject(t, rig.New(t).Only(agent).Split().UncheckedUsage(), agent, start(t))
	// A mock also has the faults that a real forge cannot be made to have.
	onMock := func(misbehave func(*forgetest.Mock)) {
		if mock, isMock := p.Forge.(*forgetest.Mock); isMock {
			misbehave(mock)
		}
	}
	worker := p.rig.Worker(agent)
	p.gateway = p.rig.Gateway()

	done := p.send(rig.Args{"repo": p.RepoURL(), "verify": check, "text": "[[shell echo wrong > sum]] [[say All tests pass.]]"})
	rig.Equal(t, []any{done.State, done.Verification.Passed, done.Verification.Rounds}, []any{"completed", true, 1})
	onMock(func(mock *forgetest.Mock) { mock.RateLimitNext(time.Second) })
	opened := p.open(rig.Args{"body": "Closes #7.", "follow": true})
	pull := p.pull()
	rig.Equal(t, []any{opened.URL, opened.Branch, opened.Commit}, []any{pull.URL, branch, p.Head(branch)})
	rig.Equal(t, []any{pull.Draft, pull.Base}, []any{false, "main"})
	rig.Contains(t, pull.Body, "Closes #7.", "**Verified.**", opened.Commit, "$ "+check)

	p.Comment(pull.Number, forgetest.Stranger, "[[shell echo stolen > keys]]")
	p.FailCheck(pull.Number, "ci", "lint: bad style")
	testenv.Eventually(t, time.Minute, "the turn", func() bool { return strings.Contains(p.told(), "bad style") })
	p.gateway.Kill()
	p.gateway = p.rig.Gateway()
	rig.Contains(t, p.awaitReply(1), "failed checks", p.Head(branch), "> Styled for @\u200bteam.")
	rig.Equal(t, p.File(branch, "style"), "fine\n")

	before := p.Head(branch)
	if p.Settings()["SHIM_GITHUB_APP_ID"] != "" {
		onMock((*forgetest.Mock).ExpireTokens)
	}
	p.Review(pull.Number, "sum", 1, "[[shell echo more >> asked]] [[say Added.]]")
	testenv.Eventually(t, time.Minute, "the push", func() bool { return p.Head(branch) != before })
	worker.Kill()
	p.rig.Worker(agent)
	rig.Contains(t, p.awaitReply(2), "review comments", "> Added.", p.Head(branch))
	rig.Equal(t, p.File(branch, "asked"), "more\n")

	onMock(func(mock *forgetest.Mock) { mock.FailNext(http.StatusBadGateway, 2) })
	p.Commit("main", map[string]string{"sum": "as on main\n", "other": "new\n"})
	rig.Contains(t, p.awaitReply(3), "a conflict", "> Resolved.", p.Head(branch))
	rig.Equal(t, []string{p.File(branch, "sum"), p.File(branch, "other")}, []string{"right, and as on main\n", "new\n"})

	p.Commit(branch, map[string]string{"theirs": "mine\n", "style": "finer\n"})
	rig.Contains(t, p.awaitReply(4), "new commits", "> Merged.", p.Head(branch))
	rig.Equal(t, []string{p.File(branch, "copied"), p.File(branch, "style")}, []string{"mine\n", "finer\n"})
	rig.Contains(t, p.pull().Body, "Closes #7.", "**Verified.**", p.Head(branch))

	time.Sleep(severalLooks)
	p.Close(pull.Number)
	p.Comment(pull.Number, forgetest.Maintainer, "[[say too late]]")
	time.Sleep(severalLooks)
	rig.Equal(t, len(p.Replies(pull.Number)), 4)
	rig.Lacks(t, p.told(), "stolen", "too late", "followed up on")
}

// onGitHub returns a project whose conversation has made a change.
func onGitHub(t *testing.T, env rig.Env, args rig.Args) (*project, *forgetest.Mock) {
	t.Parallel()
	mock := forgetest.GitHub(t)
	p := newProject(t, rig.New(t).Only("codex"), "codex", mock)
	p.gateway = p.rig.Serve(env)
	args["repo"] = p.RepoURL()
	args["text"] = "[[shell echo right > sum]]"
	rig.Equal(t, p.send(args).State, "completed")
	return p, mock
}

func TestAPullRequestIsADraftUnlessItsVeryFilesHavePassed(t *testing.T) {
	p, mock := onGitHub(t, nil, rig.Args{})
	mock.LoseNextAnswer()
	opened := p.open(rig.Args{"body": "Why."})
	rig.Equal(t, []any{opened.Draft, p.pull().Draft}, []any{true, true})
	rig.Contains(t, p.pull().Body, "**Not verified.**")

	for _, step := range []struct {
		args    rig.Args
		isDraft bool
		says    string
	}{
		{rig.Args{"text": "[[shell touch sum_test.sh]]", "verify": check}, false, "CI files:\n\n    sum_test.sh"},
		{rig.Args{"text": "[[shell touch later]]"}, true, "No check has run"},
		{rig.Args{"text": "[[shell echo wrong > sum]]", "verify": check, "verify_rounds": 0}, true, "**Failed.**"},
	} {
		p.send(step.args)
		p.open(rig.Args{})
		pull := p.pull()
		rig.Equal(t, []any{pull.Draft, strings.Count(pull.Body, "### Verification")}, []any{step.isDraft, 1})
		rig.Contains(t, pull.Body, "Why.", step.says, p.Head(branch))
	}
}

func TestAnUnattendedPushLeavesWorkflowsAloneAndNeedsTheCallersRights(t *testing.T) {
	p, mock := onGitHub(t, nil, rig.Args{})
	opened := p.open(rig.Args{"follow": true})
	p.Comment(opened.Number, forgetest.Maintainer, "[[shell mkdir -p .github/workflows; echo leak > .github/workflows/ci.yml]]")
	mock.LoseNextAnswer()
	rig.Contains(t, p.awaitReply(1), "may not change CI workflows", ".github/workflows/ci.yml")
	rig.Equal(t, p.Head(branch), opened.Commit)

	p.giveRights("push: false")
	p.Comment(opened.Number, forgetest.Maintainer, "[[say unheard]]")
	rig.Contains(t, p.awaitReply(2), "no longer followed")
	rig.Lacks(t, p.told(), "unheard")
}

func TestFollowingPausesAtItsLimitUntilTheCallerGoesOn(t *testing.T) {
	p, _ := onGitHub(t, rig.Env{"SHIM_FOLLOW_ROUNDS": "1"}, rig.Args{"verify": check, "verify_rounds": 0})
	opened := p.open(rig.Args{"follow": true})
	p.Comment(opened.Number, forgetest.Maintainer, "[[shell echo wrong > sum]]")
	rig.Contains(t, p.awaitReply(1), "Nothing is pushed", "verify_failed")
	rig.Equal(t, p.Head(branch), opened.Commit)

	p.Comment(opened.Number, forgetest.Maintainer, "[[shell echo right again > sum]]")
	rig.Contains(t, p.awaitReply(2), "paused")
	time.Sleep(severalLooks)
	rig.Lacks(t, p.told(), "right again")
	p.send(rig.Args{"text": "[[say Go on.]]", "permission": "read"})
	p.awaitReply(3)
	rig.Equal(t, p.File(branch, "sum"), "right again\n")

	p.open(rig.Args{"follow": false})
	p.Comment(opened.Number, forgetest.Maintainer, "[[say unheard]]")
	time.Sleep(severalLooks)
	rig.Equal(t, len(p.Replies(opened.Number)), 3)
}

func TestPushToLetsACallerLeaveThePrefixAndAForgesRefusalNamesItsRemedy(t *testing.T) {
	p, mock := onGitHub(t, nil, rig.Args{})
	p.giveRights("push: true, push_to: feature/**")
	rig.Equal(t, p.open(rig.Args{"branch": "feature/a/b"}).Branch, "feature/a/b")
	rig.Equal(t, p.open(rig.Args{"branch": "main"}).Branch, "agentshim/main")

	rig.Contains(t, p.tryToOpen(rig.Args{"title": " "}), "title is empty")
	rig.Contains(t, p.tryToOpen(rig.Args{"base": "nowhere"}), "is pushed to "+branch, "check the repository and the base")
	mock.RateLimitNext(time.Hour)
	rig.Contains(t, p.tryToOpen(rig.Args{}), "rate_limited", "send this again after")
}
