package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// workInProgress is a repository with a file in each state.
const workInProgress = `
	printf '.env\nnode_modules\n' >.gitignore; echo 1 >staged; echo 1 >edited; echo 1 >deleted; mkdir sub; echo 1 >sub/file; init
	echo 2 >>staged; git add staged; echo 2 >>edited; rm deleted; echo new >untracked; echo KEY=1 >.env
	mkdir -p node_modules/left-pad; echo js >node_modules/left-pad/index.js`

const gitState = `git status --porcelain=v2 --branch 2>&1; git log --oneline 2>&1 || true`

func TestACopyIsTheFolderAsItIsAndItsCommitsStayInIt(t *testing.T) {
	const conflict = `echo 1 >a; init; git checkout -qb other; echo 2 >a; commit; git checkout -q main; echo 3 >a; commit`
	for name, test := range map[string]struct{ script, folder string }{
		"work in progress": {script: workInProgress},
		"a subfolder":      {script: workInProgress, folder: "sub"},
		"no commit":        {script: `git init -q; echo 1 >staged; git add staged; echo 1 >untracked`},
		"a merge":          {script: conflict + `; git merge other || true`},
		"a split index":    {script: workInProgress + `; git update-index --split-index`},
		"SHA-256":          {script: `git init -q --object-format=sha256; echo 1 >a; commit; echo 2 >a`},
		"a linked work tree": {script: `mkdir ../main; cd ../main; echo 1 >a; init; git worktree add -q -b topic ../project
			echo main >a; git add a; cd ../project; echo 2 >b; commit; echo 3 >a`},
		"a bare repository's work tree": {script: `mkdir ../seed; cd ../seed; echo 1 >a; init; git clone -q --bare . ../bare
			git -C ../bare worktree add -q ../project main`},
		"borrowed objects": {script: `mkdir ../lender; cd ../lender; echo 1 >a; init; git clone -q --shared . ../project`},
		"a submodule": {script: `mkdir ../lib; (cd ../lib; echo 1 >a; init)
			git init -q; git submodule -q add ../lib lib; commit; echo 2 >lib/a`},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLaptop(t, test.script)
			state := l.user("cd ./" + test.folder + "; " + gitState)
			before := runScript(t, l.root, listAll)
			l.isolate(test.folder)
			wantSame(t, runScript(t, l.ws.dir.Work(), listFiles), l.user(listFiles))
			wantSame(t, l.agent(gitState), state)

			changes := l.say(`echo mine >mine; git submodule -q foreach git commit -qam inner; git add -A; git commit -qm mine; git gc -q`)
			wantPaths(t, changes.Files, filepath.Join(test.folder, "mine"))
			wantSame(t, runScript(t, l.root, listAll), before)
			wantSame(t, runScript(t, l.ws.dir.Path, `find . -type f -links +1 \( -perm /222 -o -path './work/*' \)`), "")
			if len(l.notes) > 0 {
				t.Errorf("the notes are %q", l.notes)
			}
		})
	}
}

func TestGitNeedNotReadACopiedFileAgainUnlessItHadChanged(t *testing.T) {
	l := newLaptop(t, `echo 1 >same; echo 1 >swapped; touch -d 2020-01-01 same swapped; init
		echo 2 >new; touch -r same new; mv new swapped`)
	wantSame(t, l.isolate("").agent(`git diff-files --name-only`), "swapped") // This command compares only the stat data.
}

func TestAFolderOutsideGitIsCopiedWithoutItsPipes(t *testing.T) {
	l := newLaptop(t, `echo 1 >a; echo 1 >b; mkdir node_modules; echo js >node_modules/x`)
	testenv.Must(t, syscall.Mkfifo(l.project+"/pipe", 0o600))
	wantSame(t, l.isolate("").agent(`ls -A . node_modules | xargs`), ".: a b node_modules node_modules: x")
	changes := l.say(`echo 2 >>a; echo more >node_modules/y`)
	wantPaths(t, l.apply(changes).Changed, "a")
	wantSame(t, l.user(`cat a; ls -A | xargs`), "1\n2\na b node_modules pipe")
}

func TestWhatDoesNotFitIsNamedOrRefusedAtOnce(t *testing.T) {
	l := newLaptop(t, `printf '.env\ntarget\nnode_modules\nbuild\n' >.gitignore; init; echo KEY=1 >.env; mkdir target node_modules build
		head -c 1100000 /dev/zero | tee target/large >node_modules/large; echo "SOURCE=$PWD" >build/CMakeCache.txt`)
	l.job.settings().MaxWorkspaceMB = 1
	wantSame(t, l.isolate("").agent(`ls -A . node_modules | xargs`), ".: .env .git .gitignore node_modules node_modules: large")
	for _, told := range [][]string{l.notes, l.ws.Notices()} {
		wantMention(t, told, `(SHIM_MAX_WORKSPACE_MB): ["target"]`)
		wantMention(t, told, `the original's files: ["build"]`)
	}

	wantMention(t, []string{job.AsError(l.tryIsolate("target"), "").Error()}, `its repository ignores "target"`)
	l.user(`cp target/large data`)
	wantMention(t, []string{job.AsError(l.tryIsolate(""), "").Error()}, "more than 1 MiB (SHIM_MAX_WORKSPACE_MB)")
	wantSame(t, runScript(t, l.ws.dir.Work(), `ls -A`), "")
}

func TestNothingIsCopiedFromOutsideTheAllowedFolder(t *testing.T) {
	l := newLaptop(t, `echo secret >top; mkdir sub linked; echo 1 >sub/a; ln -s ../top sub/link; init
		git worktree add -q linked/tree; mkdir linked/borrower; cd linked/borrower; git init -q
		echo "$PWD/../../.git/objects" >.git/objects/info/alternates`)
	l.job.Policy.Root = l.project + "/sub"
	wantSame(t, l.isolate("sub").agent(`ls -A | xargs; readlink link`), "a link\n"+l.project+"/top")

	l.job.Policy.Root = l.project + "/linked"
	for _, folder := range []string{"linked/tree", "linked/borrower"} {
		wantMention(t, []string{job.AsError(l.tryIsolate(folder), "").Error()}, "(SHIM_WORKDIR)")
	}
}

func TestNoCommandOfTheFoldersConfigIsRun(t *testing.T) {
	l := newLaptop(t, `echo 1 >a; echo 'b filter=own' >.gitattributes; echo 1 >b; init
		for key in core.fsmonitor filter.own.clean filter.own.smudge; do git config $key "touch $PWD/../ran; cat"; done`)
	l.apply(l.isolate("").say(`echo 2 >a`))
	l.wantRefused(l.say(`echo 2 >b`), `passes ["b"] through a filter`)
	wantSame(t, runScript(t, l.root, `ls`), "project")
}

// installed has what npm and pip leave in a project, in short.
const installed = `printf 'node_modules\nenv\n.env\n' >.gitignore; mkdir -p bin src packages/a
	echo "cd $PWD" >bin/run; echo 1 >src/code; init
	echo KEY=1 >.env; mkdir -p node_modules env/bin env/lib/site-packages; touch env/pyvenv.cfg packages/a/index.js
	ln -s ../packages/a node_modules/relative; ln -s "$PWD/packages/a" node_modules/absolute
	echo "$PWD/src" >env/lib/site-packages/project.pth; echo "VIRTUAL_ENV=$PWD/env" >env/bin/activate`

func (l *laptop) wantInstalled() {
	l.t.Helper()
	const where = `readlink -f node_modules/*e; cat env/lib/site-packages/project.pth env/bin/activate .env bin/run`
	want := "COPY/packages/a\nCOPY/packages/a\nCOPY/src\nVIRTUAL_ENV=COPY/env\nKEY=1\ncd " + l.project
	wantSame(l.t, strings.ReplaceAll(l.agent(where), l.ws.Path(), "COPY"), want)
}

func TestInstalledPackagesLeadToTheCopyWhereverThatIsRestored(t *testing.T) {
	l := newLaptop(t, installed).isolate("")
	l.wantInstalled()
	l.say(`echo 2 >src/code; mkdir -p own/bin; touch own/pyvenv.cfg; echo "$PWD/own" >own/bin/activate; echo '*' >own/.gitignore
		echo edited >env/note`)
	l.user(`echo later >src/later`)

	l.move()
	l.wantInstalled()
	wantSame(t, l.agent(`cat src/* own/bin/activate env/note`), "2\n"+l.ws.Path()+"/own\nedited")
	wantMention(t, l.ws.Notices(), "If you had installed more")
	changes := l.say(`echo 3 >src/more`)
	wantPaths(t, changes.Files, "src/more")
	wantPaths(t, l.apply(changes).Changed, "src/code src/more")

	testenv.Must(t, os.RemoveAll(l.project))
	l.move()
	wantSame(t, l.agent(`ls -A | xargs`), ".git .gitignore bin env own packages src") // So the untouched .env was never stored.
	wantMention(t, l.notes, "without the original's ignored files")
}

func TestIgnoredWorkTreesAreRepositoriesOfTheCopysOwn(t *testing.T) {
	l := newLaptop(t, `echo trees >.gitignore; init; git worktree add -q trees/used; git worktree add -q trees/untouched`).isolate("")
	l.say(`git -C trees/used commit -q --allow-empty -m mine`)
	l.move()
	wantSame(t, l.agent(`for tree in trees/*; do git -C $tree log --format=%s | xargs; done`), "first\nmine first")
	wantSame(t, l.user(`git log --all --format=%s`), "first")
}

func TestACopyOutlastsItsOriginalsHistory(t *testing.T) {
	l := newLaptop(t, `echo 1 >a; init; git branch old; echo 2 >a; commit second; echo 3 >a; git add a; echo 4 >a`).isolate("")
	l.user(`git checkout -qf --orphan anew; commit anew; git branch -qD main old
		git reflog expire --expire=now --all; git gc -q --prune=now`)
	wantSame(t, l.agent(`git fsck --no-dangling; git log --format=%s | xargs`), "second first")
	l.say(`echo 5 >b; git add b; git commit -qm mine b`)
	state := l.agent(`git status --porcelain=v2 --branch`)

	l.move()
	wantSame(t, l.agent(`git fsck --no-dangling; git log --all --format=%s | xargs; git show :a`), "mine second\n3")
	wantSame(t, l.agent(`git status --porcelain=v2 --branch`), state)
	wantMention(t, l.notes, "shallow clone")
}

func TestARestoredCopyHasAllHistoryAndAReviewOnlyTheAgentsWork(t *testing.T) {
	l := newLaptop(t, workInProgress+`; git branch old; git commit -qm second`).isolate("sub")
	l.say("")
	l.user(`echo later >sub/file`)
	l.move()
	wantSame(t, l.agent(`cat file; git log --format=%s | xargs; git branch | xargs`), "1\nsecond first\n* main old")
	l.say(`echo 3 >>../edited; git commit -qam mine`)

	l.move()
	patch, err := l.ws.Patch(t.Context(), l.job, l.checkpoint, PatchRequest{IsFork: true, MaxBytes: 1 << 20})
	testenv.Must(t, err)
	if strings.Count(patch.Text, "diff --git") != 1 || !strings.HasSuffix(patch.Text, " 1\n 2\n+3\n") {
		t.Errorf("the patch is:\n%s", patch.Text)
	}
}

func TestChangesThatNoDiffHasAreNeverPassedOver(t *testing.T) {
	l := newLaptop(t, `echo 1 >a; init`).isolate("")
	l.say(`echo 2 >a`)
	l.checkpoint = l.turn(l.ws, l.checkpoint, `echo 3 >b; mv .git/index .git/good; echo broken >.git/index`).Checkpoint
	wantMention(t, l.notes, "The changed files are not known")

	l.move()
	l.checkpoint = l.turn(l.ws, l.checkpoint, `mv .git/good .git/index`).Checkpoint
	if !l.say(`echo 4 >c`).Partial {
		t.Error("the changes pass for whole")
	}
}
