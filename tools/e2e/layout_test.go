package e2e_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestEveryOrdinaryLayoutOfAFolderOfTheUsersGivesGitsOwnAnswer(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	root := testenv.Dir(t)
	testenv.Write(t, r.Home+"/.gitconfig", "[user]\nname = a\nemail = a@example.com\n[core]\nexcludesFile = ~/ignored\n")
	testenv.Write(t, r.Home+"/ignored", "*.swp\n")
	client := r.Serve(rig.Env{"SHIM_WORKDIR": root, "SHIM_PERMISSION": "full"}).Client()
	const first = "git init -q $FORMAT; mkdir sub far; echo 1 | tee a sub/b far/c; git add -A; git commit -qm first; "
	const conflict = "git checkout -qb x; echo x > far/c; git commit -qam x; " +
		"git checkout -q -; echo y > far/c; git commit -qam y; ! git merge x"
	for name, c := range map[string]struct {
		setUp, folder, edit string
		want                []string
	}{
		"split index": {setUp: first + "git update-index --split-index"},
		"index version 4": {
			setUp: first + "git config feature.manyFiles true; git update-index --index-version 4 --untracked-cache; git status",
		},
		"sparse index":    {setUp: first + "git sparse-checkout set --sparse-index sub"},
		"sha256":          {setUp: "FORMAT=--object-format=sha256; " + first + "true"},
		"linked worktree": {setUp: first + "git worktree add linked", folder: "linked"},
		"separate folder": {setUp: first + "git init -q --separate-git-dir $PWD.git"},
		"shallow clone":   {setUp: first + "git commit --allow-empty -m two; git clone --depth 1 file://$PWD copy", folder: "copy"},
		"borrowed":        {setUp: first + "git clone --shared . copy", folder: "copy"},
		"submodule":       {setUp: first + "git -c protocol.file.allow=always submodule add $PWD inner", folder: "inner"},
		"no commit":       {setUp: "git init -q; echo 1 > a"},
		"intent to add":   {setUp: first + "echo 1 > later; git add -N later"},
		"in a merge":      {setUp: first + conflict},
		"below a merge":   {setUp: first + conflict, folder: "sub", edit: "echo 2 >> b", want: []string{"sub/b"}},
		"global ignores":  {setUp: first + "true", edit: "echo 2 >> a; touch a.swp"},
		"file mode":       {setUp: first + "git config core.fileMode false", edit: "echo 2 >> a; chmod +x sub/b"},
		"line ends":       {setUp: first + "git config core.autocrlf true", edit: `echo 2 >> a; printf '1\r\n' > sub/b`},
		"hidden changes": {
			setUp: first + "git update-index --assume-unchanged sub/b; git update-index --skip-worktree far/c",
			edit:  "echo 2 | tee -a a sub/b far/c",
		},
	} {
		t.Run(name, func(t *testing.T) {
			name := strings.ReplaceAll(name, " ", "-")
			dir := filepath.Join(root, name)
			testenv.Write(t, dir+"/.keep", "")
			rig.Shell(t, "env", "-i", "-C", dir, "HOME="+r.Home, "PATH="+r.Env["PATH"], "bash", "-ec", c.setUp+"; true")
			if c.edit == "" {
				c.edit = "echo 2 >> a"
			}
			if c.want == nil {
				c.want = []string{"a"}
			}
			where := rig.Args{"working_directory": filepath.Join(name, c.folder)}
			turn := run(t, client.Talk("claude", where), c.edit)
			rig.Equal(t, turn.Hint, "")
			rig.Equal(t, turn.ChangedFiles, c.want)
			rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff", "since": "start"}), " 1\n+2\n")
			// The stand-in's answer is no review, so this shows that the changes got as far as the agent.
			client.Refuses("review", with(where, rig.Args{"agent": "claude"}), "schema_mismatch")
		})
	}
}

func TestTheWholeDiffInAFolderOfTheUsersOutlastsTheWorkersDisk(t *testing.T) {
	p := newProject(t, files{"a": "committed\n", "users": "1\n"})
	p.rig.Env["SHIM_WORKDIR"] = p.dir
	p.rig.Env["SHIM_WORKDIR_SHARED"] = "true"
	testenv.Write(t, p.dir+"/a", "never committed\n")
	talk := p.talk(rig.Args{"repo": ""})
	run(t, talk, "echo first > a; echo secret > .env")
	p.move()
	testenv.Write(t, p.dir+"/users", "2\n")
	turn := run(t, talk, "echo second > a; echo .env > .gitignore")
	whole := p.diff(turn, "start")
	rig.Contains(t, whole, "-never committed\n+second\n", "+.env")
	rig.Lacks(t, whole, "secret", "users")
}

func TestRepositoriesInAWorkspaceThatIsNoneAreLookedInto(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	talk := p.talk(rig.Args{"repo": ""})
	turn := run(t, talk, "mkdir -p node_modules app/venv; touch node_modules/x app/a app/venv/b")
	rig.Equal(t, turn.ChangedFiles, []string{"app/a"})
	turn = run(t, talk, "cd app; git init -q; git add -A; git commit -qm first")
	rig.Equal(t, turn.ChangedFiles, []string{"app/venv/b"})
	p.move()
	turn = run(t, talk, "echo 1 > app/venv/b")
	rig.Equal(t, turn.ChangedFiles, []string{"app/venv/b"})
	turn = run(t, talk, "rm -rf app/.git; mv app/venv app/lib")
	empty := p.git("hash-object", "-t", "tree", "/dev/null")
	rig.Equal(t, p.contents(p.applied(empty, p.diff(turn, "start"))), files{"app/a": "", "app/lib/b": "1"})
}

func TestWhatADiffOfAFolderOfTheUsersCannotShowIsNamed(t *testing.T) {
	p := newProject(t, files{".gitattributes": "*.key filter=crypt"})
	p.withSubmodule()
	p.git("config", "filter.crypt.clean", "rev")
	p.rig.Env["SHIM_WORKDIR"] = p.dir
	talk := p.talk(rig.Args{"repo": ""})
	rig.Contains(t, run(t, talk, "echo 3 > lib/lib.txt").Hint, `["lib"]`, "uncommitted")
	p.Refuses("review", rig.Args{"agent": "claude"}, "schema_mismatch") // so it reached the stand-in
	rig.Contains(t, run(t, talk, "echo 1 > a.key").Hint, `["a.key"]`, "filter")
}
