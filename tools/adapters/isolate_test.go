package adapters_test

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// checkout is a project of the user's, in which a test types commands.
type checkout struct {
	t   *testing.T
	rig *rig.Rig
	dir string
}

func (c checkout) agentshim(args ...string) rig.Ran {
	cmd := c.rig.Command(nil, args...)
	cmd.Dir = c.dir
	return rig.Run(c.t, cmd)
}

func (c checkout) shell(script string) string {
	c.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = c.dir
	cmd.Env = c.rig.Env.List()
	return rig.Run(c.t, cmd).Want(c.t, 0)
}

// ask returns the turn of each agent.
func (c checkout) ask(args ...string) []rig.Turn {
	c.t.Helper()
	var turns []rig.Turn
	for line := range strings.Lines(c.agentshim(append([]string{"ask", "--json"}, args...)...).Want(c.t, 0)) {
		var turn rig.Turn
		testenv.Must(c.t, json.Unmarshal([]byte(line), &turn))
		turns = append(turns, turn)
	}
	return turns
}

func TestThreeAgentsEditOneFileAtOnceAndOneResultIsApplied(t *testing.T) {
	t.Parallel()
	c := checkout{t: t, rig: rig.New(t).Local(), dir: testenv.Dir(t)}
	testenv.Commit(t, c.dir, map[string]string{"notes": "committed\n"})
	c.shell(`printf 'top\n1\n2\n3\nbottom\n' >notes; echo mine >untracked`)
	const state = `find . -type f -exec cksum {} + | sort`
	before := c.shell(state)

	// Each agent writes the path that it works in, which tells them apart.
	turns := c.ask("claude,codex,gemini", "-p", "edit", `[[wait 2s]] [[shell sed -i "s,top,$PWD," notes; pwd >where]]`)
	rig.Equal(t, len(turns), 3)
	for _, turn := range turns {
		rig.Equal(t, turn.ChangedFiles, []string{"notes", "where"})
	}
	rig.Equal(t, c.shell(state), before)

	c.shell(`sed -i s/top/later/ notes`)
	edited := c.shell(state)
	c.agentshim("jobs", "apply", turns[1].JobID).Want(t, 2, `nothing was changed, since the folder has other changes to ["notes"]`)
	rig.Equal(t, c.shell(state), edited)

	c.shell(`sed -i 's/later/top/; s/bottom/later/' notes`)
	c.agentshim("jobs", "apply", turns[1].JobID).Want(t, 0)
	where := c.shell(`cat where`)
	rig.Contains(t, where, "/codex-1/")
	rig.Equal(t, c.shell(`cat notes; git status -s --ignored; git worktree list | wc -l`),
		where+"1\n2\n3\nlater\n M notes\n?? untracked\n?? where\n1\n")
	c.agentshim("jobs", "apply", turns[0].JobID).Want(t, 2, `["notes" "where"]`)
}

// monorepo has a Go module, an npm workspace and a Python project that is installed as editable, both in its own
// folder and in HOME. Each prints its own "old".
const monorepo = `
	printf 'node_modules\n.venv\n*.egg-info\n__pycache__\n' >.gitignore
	mkdir -p go js/packages/word py/word
	printf 'module word\n' >go/go.mod
	printf 'package main\nfunc main() { println("go-old") }\n' >go/main.go
	echo '{"workspaces": ["packages/*"], "scripts": {"test": "word"}}' >js/package.json
	echo '{"name": "word", "version": "1.0.0", "bin": "cli.js"}' >js/packages/word/package.json
	printf '#!/usr/bin/env node\nconsole.log(require("word"))\n' >js/packages/word/cli.js
	echo 'module.exports = "js-old"' >js/packages/word/index.js
	printf '[project]\nname = "word"\nversion = "1"\nscripts = {word = "word:main"}\n' >py/pyproject.toml
	echo 'def main(): print("py-old")' >py/word/__init__.py
	(cd js; npm install --offline --silent)
	(cd py; python3 -m venv --system-site-packages .venv; .venv/bin/pip install -q --no-index --no-build-isolation -e .; .venv/bin/word)
	cd py; python3 -m venv --system-site-packages ~/env; ~/env/bin/pip install -q --no-index --no-build-isolation -e .; cd ..
	git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm first`

func TestSlowACopyRunsItsOwnCodeWithTheOriginalsPackages(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		goRoot := strings.TrimSpace(rig.Shell(t, "go", "env", "GOROOT"))
		r.Env["PATH"] += ":" + goRoot + "/bin:" + r.Home + "/env/bin"
		r.Env["SHIM_DATA_DIR"] = testenv.Dir(t) + "/Application Support"
		top := checkout{t: t, rig: r.Local(), dir: testenv.Dir(t)}
		top.shell(monorepo)
		py := checkout{t: t, rig: r, dir: top.dir + "/py"}
		const run = `(cd ../go; go run . 2>&1); (cd ../js; npm test --silent); ~/env/bin/word; ` +
			`unset PYTHONPATH; .venv/bin/word; . .venv/bin/activate; cd /; word`
		replace := func(from, to string) string {
			return "[[wait 2s]] [[shell git grep -lz -e -" + from + " .. | xargs -0 sed -i s/-" + from + "/-" + to + "/; " + run + "]]"
		}
		printed := func(word string) string { return strings.ReplaceAll("go-W\njs-W\npy-W\npy-W\npy-W", "W", word) }

		turn := py.ask(agent, "-p", "full", "--isolate", "-c", "fix", replace("old", "new"))[0]
		rig.Contains(t, turn.Output, printed("new"))
		rig.Equal(t, turn.ChangedFiles, []string{"go/main.go", "js/packages/word/index.js", "py/word/__init__.py"})
		fork := r.Stdio(py.dir, nil).Talk(agent, full).Say(replace("new", "fork"), rig.Args{"fork_from": "fix"})
		rig.Contains(t, fork.Output, printed("fork"))
		// Under edit, the tests run too, a commit works, and the original is out of reach.
		confined := py.ask(agent, "-p", "edit", "-c", "fix", "[[shell touch "+py.dir+"/x; "+
			"git -c user.name=a -c user.email=a@b commit -qam fix && echo committed-$?; "+run+"]]")[0]
		rig.Contains(t, confined.Output, printed("new"), "committed-0")
		rig.Equal(t, top.shell("git status -s; git log --format=%s"), "first\n")
		rig.Contains(t, py.shell(run), printed("old"))

		py.agentshim("jobs", "apply", turn.JobID).Want(t, 0)
		rig.Contains(t, py.shell("rm -r word/__pycache__; "+run), printed("new"))
	})
}
