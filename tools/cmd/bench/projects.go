package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/internal/testenv"
)

// project is a repository that tasks are timed on.
type project struct {
	name string
	// dir is the bare repository.
	dir string
	// file is a tracked text file for tasks to change.
	file string
	// setup, if set, is a shell command that makes node_modules from the folder dependencies. It depends on lockFile alone.
	setup        string
	dependencies string
}

const lockFile = "package-lock.json"

// projectMakers has the projects by the names that -projects takes.
var projectMakers = map[string]func(testenv.T) project{
	"go":       makeGoProject,
	"history":  makeHistoryProject,
	"monorepo": makeMonorepoProject,
}

// makeGoProject has the source of Go's standard library in one commit, and a set-up that copies 3,454 files.
func makeGoProject(t testenv.T) project {
	p := project{name: "Go's source", dir: newBareRepository(t), file: "fmt/print.go", dependencies: makeDependencies(t, 3454)}
	p.setup = "cp -r " + p.dependencies + " node_modules"
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	testenv.Must(t, err)
	workTree := "--work-tree=" + filepath.Join(strings.TrimSpace(string(goRoot)), "src")
	testenv.Git(t, p.dir, workTree, "add", "--all", "--force")
	addedFiles := testenv.Dir(t)
	testenv.Write(t, filepath.Join(addedFiles, ".gitignore"), "node_modules\n")
	testenv.Write(t, filepath.Join(addedFiles, lockFile), "{}\n")
	testenv.Git(t, p.dir, "--work-tree="+addedFiles, "add", ".gitignore", lockFile)
	testenv.Git(t, p.dir, workTree, "commit", "--quiet", "--message", "Import")
	testenv.Git(t, p.dir, "repack", "-adq")
	return p
}

// makeHistoryProject has 4,000 files, 20,000 commits, 300 branches and 500 tags.
// Its set-up writes the workspace's own path into its output, as a Python virtual environment does.
func makeHistoryProject(t testenv.T) project {
	const files, commits, branches, tags = 4000, 20_000, 300, 500
	p := project{name: "a long history", dir: newBareRepository(t), file: sourcePath(0, 2), dependencies: makeDependencies(t, 2000)}
	p.setup = "cp -r " + p.dependencies + " node_modules && pwd >node_modules/location"
	random := rand.New(rand.NewPCG(3, 4))
	importCommits(t, p.dir, func(stream *importStream) {
		texts := make([]string, files)
		stream.commit("main", "")
		stream.file(".gitignore", "node_modules\n")
		stream.file(lockFile, "{}\n")
		for i := range texts {
			texts[i] = sourceText(random, 300)
			stream.file(sourcePath(i, 2), texts[i])
		}
		for n := 2; n <= commits; n++ {
			stream.commit("main", "")
			for range 1 + random.IntN(4) {
				i := random.IntN(files)
				texts[i] += sourceText(random, 10)
				stream.file(sourcePath(i, 2), texts[i])
			}
			if n%(commits/tags) == 0 {
				stream.tag(fmt.Sprint("v1.", n))
			}
			if n%(commits/branches) == 0 {
				stream.commit(fmt.Sprint("topic-", n), "refs/heads/main")
				stream.file("topic.go", sourceText(random, 100))
			}
		}
	})
	return p
}

// makeMonorepoProject has 50,000 small files in deep folders, 100 MB of binary files, and no set-up.
func makeMonorepoProject(t testenv.T) project {
	p := project{name: "a monorepo", dir: newBareRepository(t), file: sourcePath(0, 4)}
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	importCommits(t, p.dir, func(stream *importStream) {
		stream.commit("main", "")
		for i := range 50_000 {
			stream.file(sourcePath(i, 4), sourceText(random, 60))
		}
		asset := make([]byte, 1_000_000)
		for i := range 100 {
			_, _ = source.Read(asset) // It cannot fail.
			stream.file(fmt.Sprintf("assets/%d.bin", i), string(asset))
		}
	})
	return p
}

// moveHead adds a commit that changes one line of one file.
func (p project) moveHead(t testenv.T) {
	text := testenv.Git(t, p.dir, "show", "main:"+p.file)
	importCommits(t, p.dir, func(stream *importStream) {
		stream.commit("main", "refs/heads/main^0")
		stream.file(p.file, text+"\n// Moved.\n")
	})
}

func newBareRepository(t testenv.T) string {
	dir := filepath.Join(testenv.Dir(t), "project.git")
	testenv.Git(t, filepath.Dir(dir), "init", "--quiet", "--bare", "--initial-branch=main", dir)
	testenv.Git(t, dir, "config", "uploadpack.allowFilter", "true") // GitHub and GitLab allow it too.
	return dir
}

// makeDependencies returns a folder with that many files, which stand for what a package manager would install.
func makeDependencies(t testenv.T, count int) string {
	dir := testenv.Dir(t)
	random := rand.New(rand.NewPCG(5, 6))
	for i := range count {
		testenv.Write(t, filepath.Join(dir, sourcePath(i, 3)), sourceText(random, 400))
	}
	return dir
}

// sourcePath spreads files over folders of that depth.
func sourcePath(number, depth int) string {
	var path string
	for _, width := range []int{11, 7, 5, 13}[:depth] {
		path += fmt.Sprintf("p%d/", number%width)
	}
	return fmt.Sprintf("%sfile%d.go", path, number)
}

// sourceText returns from 1 to maxLines lines that compress about as well as source code.
func sourceText(random *rand.Rand, maxLines int) string {
	var text strings.Builder
	for range 1 + random.IntN(maxLines) {
		fmt.Fprintf(&text, "\tvalue%d := compute(%d, \"text\")\n", random.IntN(100), random.IntN(10000))
	}
	return text.String()
}

// importStream writes the input of git fast-import.
type importStream struct {
	out     io.Writer
	commits int
}

// importCommits adds the commits that write describes to a repository.
func importCommits(t testenv.T, dir string, write func(*importStream)) {
	cmd := exec.Command("git", "fast-import", "--quiet")
	cmd.Dir = dir
	stdin, err := cmd.StdinPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	buffered := bufio.NewWriter(stdin)
	write(&importStream{out: buffered})
	testenv.Must(t, buffered.Flush())
	testenv.Must(t, stdin.Close())
	testenv.Must(t, cmd.Wait())
}

// commit begins a commit on a branch. Its parent is the branch's last commit, unless from names another.
func (s *importStream) commit(branch, from string) {
	const start, secondsApart = 1_500_000_000, 10_000
	s.commits++
	fmt.Fprintf(s.out, "commit refs/heads/%s\ncommitter test <test@example.com> %d +0000\n", branch, start+s.commits*secondsApart)
	fmt.Fprint(s.out, "data 7\nChange\n")
	if from != "" {
		fmt.Fprintf(s.out, "from %s\n", from)
	}
}

func (s *importStream) file(path, content string) {
	fmt.Fprintf(s.out, "M 100644 inline %s\ndata %d\n%s\n", path, len(content), content)
}

// tag names the last commit on main.
func (s *importStream) tag(name string) {
	fmt.Fprintf(s.out, "reset refs/tags/%s\nfrom refs/heads/main\n", name)
}
