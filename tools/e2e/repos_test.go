package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// sibling returns another repository on the project's server. Without files, it has no commit. Call it before the first talk.
func (p *project) sibling(name string, first files) *project {
	other := *p
	other.dir = filepath.Join(filepath.Dir(p.dir), name)
	other.url = p.url[:strings.LastIndex(p.url, "/")+1] + name
	other.base = ""
	if len(first) == 0 {
		testenv.Git(p.t, filepath.Dir(p.dir), "init", "-q", "-b", "main", name)
	} else {
		other.base = testenv.Commit(p.t, other.dir, first)
	}
	return &other
}

// talkBeside begins a conversation with the project in the folder app, and another repository in libs/lib.
func (p *project) talkBeside(lib *project) *rig.Conversation {
	talk := p.talk(rig.Args{"repo": nil, "repos": []rig.Args{{"url": p.url}, {"url": lib.url, "path": "libs/lib"}}})
	lib.serve = p.serve
	lib.Client = p.Client
	return talk
}

func TestSeveralRepositoriesHaveOneDiffAndTheirOwnPushes(t *testing.T) {
	app := newProject(t, files{"a": "1\n"})
	lib := app.sibling("lib", files{"b": "1\n", ".gitignore": "*.log\n"})
	talk := app.talkBeside(lib)
	app.refuses(run(t, talk, "cat app/a libs/lib/b"), nil, "nothing has changed in any")

	turn := run(t, talk, "echo 2 > libs/lib/b; echo x > libs/lib/x.log; echo mine > libs/notes")
	rig.Equal(t, turn.ChangedFiles, []string{"libs/lib/b", "libs/notes"})
	first := lib.push(turn)
	rig.Equal(t, lib.contents(first.Commit), files{"b": "2", ".gitignore": "*.log"})
	rig.Contains(t, first.Hint, "libs/notes", "in no repository")

	app.move()
	// Neither a repository at the top nor its ignore file may hide what happens in the folders.
	turn = run(t, talk, "git init -q; echo app > .gitignore; echo 2 > app/a; git -C app commit -qam mine; echo 3 > libs/lib/b")
	rig.Equal(t, turn.ChangedFiles, []string{".gitignore", "app/a", "libs/lib/b"})
	app.refuses(turn, nil, `"app" "libs/lib"`, "give repo")
	app.refuses(turn, rig.Args{"repo": "lib"}, `no repository "lib"`)
	rig.Equal(t, app.parents(app.push(turn, rig.Args{"repo": app.url + ".git"}).Commit), []string{app.base})
	rig.Equal(t, lib.parents(lib.push(turn, rig.Args{"repo": "libs/lib/"}).Commit), []string{first.Commit})

	copied := testenv.Dir(t)
	testenv.Git(t, copied, "clone", "-q", app.dir, "app")
	testenv.Git(t, copied, "clone", "-q", lib.dir, "libs/lib")
	apply(t, copied, app.diff(turn, "start"))
	rig.Equal(t, rig.Shell(t, "cat", copied+"/app/a", copied+"/libs/lib/b", copied+"/libs/notes"), "2\n3\nmine\n")
	type base struct{ Path, Repo, Commit string }
	var page struct{ Bases []base }
	app.Decode("read_job", rig.Args{"job_id": turn.JobID, "part": "diff"}, &page)
	rig.Equal(t, page.Bases, []base{{"app", app.url, app.base}, {"libs/lib", lib.url, lib.base}})

	turn = run(t, talk, "rm -rf app .gitignore; ln -s libs/lib app")
	rig.Equal(t, turn.ChangedFiles, []string{".gitignore", "app", "app/a"})
	app.refuses(turn, rig.Args{"repo": "app"}, "deleted or moved")

	changed := talk.Send("hello", rig.Args{"repos": []string{app.url}})
	changed.Want(t, "failed", "workspace_error")
	rig.Contains(t, changed.RawError, "keeps the workspace")
}

func TestEachRepositoryHasItsOwnSetUpRightsAndReview(t *testing.T) {
	app := newProject(t, files{"a": "1\n"})
	lib := app.sibling("lib", files{"b": "1\n"})
	lib.commitOn("feature", files{"b": "from-the-branch\n"})
	withFile(app.rig, "SHIM_AGENTS_FILE", fmt.Sprintf("repos:\n  - url: %s\n    setup: cp b built\n", lib.url))
	prompts := promptLog{t: t, file: filepath.Join(testenv.Dir(t), "journal")}
	app.rig.Env = app.rig.Env.With(rig.Env{
		"SHIM_ISOLATION": "user", "SHIM_PERMISSION": "full", "STANDIN_JOURNAL": prompts.file, "SHIM_PASS_ENV": "STANDIN_*",
	})
	turn := run(t, app.talkBeside(lib), "test -f libs/lib/built; test ! -f app/built; echo from-the-agent > app/a")
	rig.Equal(t, turn.ChangedFiles, []string{"app/a"})

	app.Call("review", rig.Args{"agent": "claude", "fork_from": turn.ContextID})
	rig.Contains(t, strings.Join(prompts.all(), "\n"), "b/app/a", "+from-the-agent")
	repos := []rig.Args{{"url": app.url}, {"url": lib.url, "ref": "feature"}}
	app.Call("review", rig.Args{"agent": "claude", "repos": repos, "base": "main"})
	rig.Contains(t, strings.Join(prompts.all(), "\n"), "b/lib/b", "+from-the-branch")

	notAllowed := strings.Replace(lib.url, "/team/", "/other/", 1)
	refused := app.Talk("claude").Send("hello", rig.Args{"repos": []string{app.url, notAllowed}})
	refused.Want(t, "failed", "workspace_error")
	rig.Contains(t, refused.RawError, notAllowed+" is not allowed")
	for want, repos := range map[string]any{
		`the path "app" too`: []string{app.url, app.url},
		"ref and path":       []rig.Args{{"url": app.url, "branch": "feature"}},
	} {
		app.Refuses("send_message", rig.Args{"agent": "claude", "text": "hello", "repos": repos}, want)
	}

	remote := rig.Env{"SHIM_URL": app.serve.URL, "SHIM_TOKEN": rig.Token}
	ran := app.rig.Run(remote, "ask", "claude", "--repos", app.url, "--repos", "x="+lib.url+"#feature", "[[shell cat app/a x/b]]")
	ran.Want(t, 0, "1\nfrom-the-branch")
}

func TestSeveralRepositoriesOverA2AAndTheAPIWithOddPathsAndAFork(t *testing.T) {
	app := newProject(t, files{"a": "from-app\n"})
	lib := app.sibling("lib", files{"b": "from-lib\n"})
	app.talkBeside(lib)
	repos := []rig.Args{{"url": app.url, "path": "é x"}, {"url": lib.url, "path": "history/é x"}}
	const text = "[[shell cat */a history/*/b; cd history/*; git worktree add -q ../tree; echo 2 > b; git commit -qam mine]]"
	message := rig.Args{
		"messageId": "m", "role": "ROLE_USER", "contextId": "c", "parts": []rig.Args{{"text": text}}, "metadata": rig.Args{"repos": repos},
	}
	for path, arguments := range map[string]rig.Args{
		"/agents/claude/message:send?A2A-Version=1.0": {"message": message},
		"/api/tools/send_message":                     {"agent": "claude", "text": text, "repos": repos},
	} {
		request, _ := json.Marshal(arguments)
		_, body := read(t, send(t, http.MethodPost, app.serve.URL+path, string(request), asOwner))
		rig.Contains(t, body, "from-app", "from-lib", "history/é x/b")
	}

	app.move()
	fork := run(t, app.Talk("claude", rig.Args{"fork_from": "c"}), "git -C history/tree log; git -C history/é* log; echo 2 > 'é x/a'")
	rig.Equal(t, fork.ChangedFiles, []string{"é x/a"})
	rig.Equal(t, lib.contents(lib.push(fork, rig.Args{"repo": "history/é x"}).Commit), files{"b": "2"})
}

// git copies an object if it cannot set the time of the pack that has it, and the shared packs are read-only.
func TestAnAgentsGitCopiesNothingThatTheHistoryHas(t *testing.T) {
	p := newProject(t, files{"a": "1", "sub/b": "2", "sub/deep/c": "3"})
	const script = `times() { stat -c %y ../history/.git/objects/pack/*.pack; }; before=$(times); rm .git/index; echo new > a; ` +
		`git add -A; git commit -qm mine; test "$before" = "$(times)"; git count-objects`
	rig.Contains(t, run(t, p.talk(), script).Output, "ok\n3 objects")
}

func TestARepositoryWithNoCommitGetsItsFirstFromAPush(t *testing.T) {
	p := newProject(t, files{"a": "1"}).sibling("new", nil)
	talk := p.talk()
	p.refuses(run(t, talk, "git status"), nil, "nothing has changed")
	turn := run(t, talk, "echo 1 > a")
	rig.Equal(t, turn.ChangedFiles, []string{"a"})
	rig.Contains(t, p.diff(turn, "start"), "new file mode", "+1")
	root := p.push(turn).Commit
	rig.Equal(t, len(p.parents(root)), 0)

	p.move()
	turn = run(t, talk, "git add a; git commit -qm mine; echo 2 > b")
	second := p.push(turn).Commit
	rig.Equal(t, p.parents(second), []string{root})
	rig.Equal(t, p.contents(second), files{"a": "1", "b": "2"})
	kept := p.push(turn, keepCommits, rig.Args{"branch": "kept"}).Commit
	rig.Equal(t, p.git("log", "--format=%s", kept), "Changes made through agentshim\nmine")

	main := testenv.Commit(t, p.dir, files{"c": "3"})
	rig.Contains(t, p.push(turn, rig.Args{"branch": "apart"}).Hint, "shares no history with main")
	turn = run(t, talk, "git fetch -q; git rebase -q origin/main")
	rig.Equal(t, p.parents(p.push(turn, rig.Args{"branch": "on-main"}).Commit), []string{main})
}
