package git

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git/packs"
)

// bare is a bare repository of our own that lasts for one use.
type bare struct {
	dir   string
	packs packs.Dir
	// local runs git in dir, and has no credentials.
	local    gitcmd.Runner
	isSHA256 bool
}

// withBare leaves HEAD without a commit, so that git-lfs finds no .lfsconfig to obey. It writes the files itself,
// which is quicker than starting git.
func (r Remotes) withBare(isSHA256 bool, use func(bare) error) error {
	dir := r.Cache.tempPath()
	defer os.RemoveAll(dir)
	b := bare{dir: dir, packs: packs.In(dir), local: gitcmd.New(r.Settings).In(dir), isSHA256: isSHA256}
	err := errors.Join(
		os.MkdirAll(string(b.packs), 0o700),
		os.Mkdir(filepath.Join(dir, "refs"), 0o700),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/"+job.NewToken()+"\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "config"), []byte(gitcmd.FormatConfig(isSHA256, "bare", "true")), 0o600),
	)
	if err != nil {
		return err
	}
	return use(b)
}

// writeRefs writes one file, where a command would write one for each branch.
func (b bare) writeRefs(packed string) error {
	return os.WriteFile(filepath.Join(b.dir, "packed-refs"), []byte(packed), 0o600)
}

// newPack runs pack-objects, and returns a folder in the repository that holds only what it wrote.
func (b bare) newPack(ctx context.Context, input io.Reader, options ...string) (packs.Dir, error) {
	dir := filepath.Join(b.dir, job.NewToken())
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	git := b.local.Set("pack.threads", "1").Set("pack.windowMemory", "64m") // Turns are running beside it.
	command := append([]string{"pack-objects", "--quiet", "--non-empty", "--delta-base-offset"}, options...)
	return packs.Dir(dir), git.Stream(ctx, input, io.Discard, append(command, filepath.Join(dir, "pack"))...)
}

// withWorkTree returns a runner that writes files in a folder as it would for that part, but reads nothing from the folder's .git.
func (b bare) withWorkTree(dir string, p part) (gitcmd.Runner, error) {
	git := b.local.In(dir).WithEnv(map[string]string{"GIT_DIR": b.dir, "GIT_WORK_TREE": dir})
	return git, appendToFile(filepath.Join(b.dir, "config"), p.coreConfig)
}
