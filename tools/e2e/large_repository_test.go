package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/tools/rig"
)

// longHistory is the shape of a generated repository. Commit n appends the line n to log.txt, and has the tag vN.
type longHistory struct {
	commits, branches int
	// assets is how many of the first commits put assetBytes of noise into asset.bin. The commit after them makes it small.
	assets int
}

const assetBytes = 4 << 20

// addTo puts the history on a project's main branch, and has the server offer filters.
func (h longHistory) addTo(p *project) {
	p.git("config", "uploadpack.allowFilter", "true")
	p.git("config", "core.compression", "0")
	p.git("config", "core.bigFileThreshold", "1m") // It keeps git from looking for deltas in the noise.
	importer := exec.Command("git", "-C", p.dir, "fast-import", "--quiet")
	importer.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	importer.Stderr = os.Stderr
	input, err := importer.StdinPipe()
	testenv.Must(p.t, err)
	testenv.Must(p.t, importer.Start())
	buffered := bufio.NewWriter(input)
	h.write(buffered, p.base)
	testenv.Must(p.t, buffered.Flush())
	testenv.Must(p.t, input.Close())
	testenv.Must(p.t, importer.Wait())
	p.git("pack-refs", "--all")
	p.git("reset", "-q", "--hard")
	p.base = p.git("rev-parse", "HEAD")
}

// write prints the history as git-fast-import(1) reads it.
func (h longHistory) write(out io.Writer, parent string) {
	noise := rand.NewChaCha8([32]byte{})
	asset := make([]byte, assetBytes)
	log := ""
	fmt.Fprintf(out, "reset refs/heads/main\nfrom %s\n", parent)
	for n := 1; n <= h.commits; n++ {
		log += fmt.Sprintln(n)
		fmt.Fprintf(out, "commit refs/heads/main\nmark :%d\ncommitter author-%d <a@example.com> %d +0000\ndata 0\n", n, n, 1e9+n*86400)
		fmt.Fprintf(out, "M 644 inline log.txt\ndata %d\n%s\n", len(log), log)
		if n <= h.assets {
			_, _ = noise.Read(asset) // It never fails.
			fmt.Fprintf(out, "M 644 inline asset.bin\ndata %d\n%s\n", len(asset), asset)
		} else {
			fmt.Fprint(out, "M 644 inline asset.bin\ndata 5\nsmall\n")
		}
		fmt.Fprintf(out, "reset refs/tags/v%d\nfrom :%d\n", n, n)
		if n <= h.branches {
			fmt.Fprintf(out, "reset refs/heads/branch-%d\nfrom :%d\n", n, n)
		}
	}
}

// wantUsable checks that an agent can read all of the history, and that its work can be reviewed, pushed and restored.
func (h longHistory) wantUsable(p *project) {
	t := p.t
	talk := p.talk()
	const readHistory = "git rev-list --count HEAD; git tag | wc -l; git blame -L 7,7 log.txt; git log -p -1 v9 -- log.txt; " +
		"git cat-file blob v2:asset.bin | wc -c"
	want := []string{fmt.Sprintf("\n%d\n", h.commits), "author-7 ", "\n+9\n", fmt.Sprint(assetBytes)}
	turn := run(t, talk, "git branch -r | grep -c branch-; "+readHistory+"; sed -i 1s/1/first/ log.txt")
	rig.Contains(t, turn.Output, append(want, fmt.Sprintf("ok\n%d\n%d\n", h.branches, h.commits+1))...)
	rig.Equal(t, turn.Hint, "")
	rig.Contains(t, p.diff(turn, "start"), "-1\n+first\n")
	reader := p.talk(rig.Args{"permission": "read"})
	rig.Contains(t, run(t, reader, readHistory+"; git diff --stat v5 v6").Output, append(want, "2 files changed")...)
	// The stand-in's answer is no review, so this shows that the changes got as far as the agent.
	p.Refuses("review", rig.Args{"agent": "claude", "repo": p.url, "base": "v3"}, "schema_mismatch")

	// The merge needs a file of more than 1 MiB that only the colleague's commit has.
	p.push(turn)
	log := p.git("show", "agentshim/work:log.txt")
	theirs := p.commitOn("agentshim/work", files{"log.txt": log + "\n" + megabyteOfNoise + megabyteOfNoise})
	merged := p.push(run(t, talk, "sed -i 2s/2/second/ log.txt")).Commit
	rig.Equal(t, p.parents(merged), []string{theirs})
	rig.Contains(t, p.git("show", merged+":log.txt"), "first\nsecond\n3\n", megabyteOfNoise)

	// This commit builds on a branch whose files the worker has never checked out.
	onOldBranch := run(t, p.talk(), "git checkout -q branch-5; echo more >> log.txt; git commit -qam more")
	kept := p.push(onOldBranch, rig.Args{"branch": "old", "keep_commits": true}).Commit
	rig.Equal(t, p.parents(kept), []string{p.git("rev-parse", "branch-5")})

	p.move()
	rig.Contains(t, run(t, talk, readHistory+"; git fsck").Output, want...)
}

func cachedBytes(p *project) int64 {
	caches, err := filepath.Glob(filepath.Join(p.serve.DataDir, "workers", "claude-*", "repos"))
	testenv.Must(p.t, err)
	rig.Equal(p.t, len(caches), 1)
	return disk.Usage(caches[0])
}

func TestALargeRepositoryWorksWithoutItsLargeOldFiles(t *testing.T) {
	p := newProject(t, files{"README": "1"})
	p.rig.Env["SHIM_MAX_WORKSPACE_MB"] = "32"
	p.rig.Env["GIT_AUTHOR_NAME"] = "operator"
	p.rig.Env["GIT_AUTHOR_EMAIL"] = "operator@example.com"
	history := longHistory{commits: 40, branches: 10, assets: 18}
	history.addTo(p)
	history.wantUsable(p)
	if size := cachedBytes(p); size > 16<<20 {
		t.Errorf("the worker's cache holds %d MiB", size>>20)
	}
}

func TestSlowARepositoryOfMoreThanAGibibyteNeedsNoSetting(t *testing.T) {
	for _, isolation := range []string{"context", "user"} {
		t.Run(isolation, func(t *testing.T) {
			p := newProject(t, files{"README": "1"})
			p.rig.Env["SHIM_ISOLATION"] = isolation
			p.rig.Env["SHIM_PERMISSION"] = "full"
			p.rig.Env["GIT_AUTHOR_NAME"] = "operator"
			p.rig.Env["GIT_AUTHOR_EMAIL"] = "operator@example.com"
			history := longHistory{commits: 3000, branches: 300, assets: 280}
			history.addTo(p)
			started := time.Now()
			p.talk().Say("hello")
			t.Logf("the first task took %v, and the cache holds %d MiB", time.Since(started), cachedBytes(p)>>20)
			history.wantUsable(p)
			// Under user isolation, the agent's git cannot fetch through the worker.
			rig.Equal(t, cachedBytes(p) > 1<<30, isolation == "user")
		})
	}
}

func TestARepositoryThatDoesNotFitIsRefusedAndTakesNoRoom(t *testing.T) {
	p := newProject(t, files{"README": "1"})
	testenv.Commit(t, p.dir+"-small", files{"README": "1"})
	longHistory{commits: 17, assets: 17}.addTo(p)
	p.git("config", "uploadpack.allowFilter", "false")
	p.rig.Env["SHIM_ISOLATION"] = "user"
	p.rig.Env["SHIM_STATE_FILE"] = filepath.Join(testenv.Dir(t), "store.db")
	serve, _ := startOnSmallDisk(t, p.rig, "serve")
	client := serve.Client()
	refused := client.Talk("claude", rig.Args{"repo": p.url}).Send("hello")
	refused.Want(t, "failed", "workspace_error")
	rig.Contains(t, refused.RawError, "does not fit on the worker's disk")
	client.Talk("claude", rig.Args{"repo": p.url + "-small"}).Say("hello")
}
