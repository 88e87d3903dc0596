package git

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

// mirror is a cache entry that has just been brought up to date.
type mirror struct {
	dir string
	// address is the one that the repository answers at.
	address string
	remote  connection
	// local runs git in dir, and has no credentials.
	local runner
	// defaultBranch is empty if the repository has none.
	defaultBranch string
	sha256        bool
}

// withMirror always asks the repository, so that what a caller may no longer read is not served from the cache.
func (r Remotes) withMirror(ctx context.Context, address string, use func(*mirror) error) error {
	remote, err := r.connect(ctx, address)
	if err != nil {
		return err
	}
	defer remote.close()
	if err := os.MkdirAll(string(r.Cache), 0o700); err != nil {
		return err
	}
	m := &mirror{address: repo.WithoutUser(address), remote: remote}
	name := sha256.Sum256(fmt.Append(nil, remote.grant.Credentials, strings.TrimSuffix(strings.TrimRight(m.address, "/"), ".git")))
	m.dir = filepath.Join(string(r.Cache), hex.EncodeToString(name[:12])+".git")
	m.local = newRunner(r.Settings).in(m.dir)
	if err := m.askForHead(ctx); err != nil {
		return err
	}
	lock := flock.New(m.dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	if err := m.fetch(ctx, int64(r.Settings.MaxWorkspaceMB)<<20); err != nil {
		// A fetch that was cut off leaves locks behind, which would fail every later one.
		return errors.Join(err, os.RemoveAll(m.dir))
	}
	return errors.Join(use(m), os.Chtimes(m.dir, time.Time{}, time.Now()))
}

var (
	remoteHead = regexp.MustCompile(`(?m)^ref: refs/heads/(\S+)\s+HEAD$`)
	sha256Head = regexp.MustCompile(`(?m)^[0-9a-f]{64}\s`)
	redirected = regexp.MustCompile(`returned error: 30[12378]`)
)

// askForHead learns the default branch. It follows no redirect, but where there is one it tries the
// address with .git at its end, which is where GitLab's redirects lead.
func (m *mirror) askForHead(ctx context.Context) error {
	// The ceiling keeps git from the config of a repository that the cache may lie in.
	cache := filepath.Dir(m.dir)
	git := m.remote.git.in(cache).withEnv(map[string]string{"GIT_CEILING_DIRECTORIES": filepath.Dir(cache)})
	heads, err := git.run(ctx, "ls-remote", "--symref", "--", m.address, "HEAD")
	if err != nil && redirected.MatchString(err.Error()) {
		err = fmt.Errorf("%w; no redirect is followed, so give the address that the repository has now", err)
		withSuffix := strings.TrimSuffix(strings.TrimRight(m.address, "/"), ".git") + ".git"
		if again, failed := git.run(ctx, "ls-remote", "--symref", "--", withSuffix, "HEAD"); failed == nil {
			heads = again
			err = nil
			m.address = withSuffix
		}
	}
	if found := remoteHead.FindStringSubmatch(heads); found != nil {
		m.defaultBranch = found[1]
	}
	m.sha256 = sha256Head.MatchString(heads)
	return err
}

// initBare makes an empty repository for the same kind of hash.
func (m *mirror) initBare(ctx context.Context, dir string) error {
	command := []string{"init", "--quiet", "--bare"}
	if m.sha256 {
		command = append(command, "--object-format=sha256")
	}
	_, err := m.local.in("").run(ctx, append(command, dir)...)
	return err
}

func (m *mirror) fetch(ctx context.Context, limit int64) error {
	if _, err := os.Stat(m.dir); err != nil {
		if err := m.initBare(ctx, m.dir); err != nil {
			return err
		}
	}
	tooLarge := fmt.Errorf("the repository holds more than %d MiB (SHIM_MAX_WORKSPACE_MB)", limit>>20)
	ctx, stop := withSizeLimit(ctx, m.dir, limit, tooLarge)
	defer stop()
	// One pack, since loose objects are slow to copy and to store.
	git := m.remote.git.in(m.dir).set("fetch.unpackLimit", "1")
	const branches, tags = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
	if _, err := git.run(ctx, "fetch", "--quiet", "--prune", "--", m.address, branches, tags); err != nil {
		return err
	}
	// A clone takes origin/HEAD from this. Without a default branch, HEAD names one that cannot exist.
	head := "refs/heads/" + m.defaultBranch
	if m.defaultBranch == "" {
		head += job.NewToken()
	}
	_, err := m.local.run(ctx, "symbolic-ref", "HEAD", head)
	return err
}

// withSizeLimit returns a context that ends, with that cause, once a folder holds more than limit bytes.
func withSizeLimit(ctx context.Context, dir string, limit int64, cause error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		tick := time.Tick(time.Second)
		for disk.Usage(dir) <= limit {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
		}
		cancel(cause)
	}()
	return ctx, func() { cancel(nil) }
}

// resolve returns the commit of a ref, and the branch if the ref names one.
func (m *mirror) resolve(ctx context.Context, ref string) (commit, branch string, err error) {
	ref = m.shortRef(ref)
	if ref == "" {
		return "", "", errors.New("it has no default branch with a commit: give a ref")
	}
	if commit, err = m.commitOf(ctx, "refs/heads/"+ref); err == nil {
		return commit, ref, nil
	}
	if commit, err = m.commitOf(ctx, ref); err == nil {
		return commit, "", nil
	}
	// Such as refs/pull/7/head, or a commit that is on no branch.
	if _, err := m.remote.git.in(m.dir).run(ctx, "fetch", "--quiet", "--", m.address, "+"+ref+":refs/agentshim/asked"); err != nil {
		return "", "", fmt.Errorf("it has no ref %q (%w)", ref, err)
	}
	commit, err = m.commitOf(ctx, "refs/agentshim/asked")
	return commit, "", err
}

// shortRef returns a caller's ref as a short name, with the default branch in place of none.
func (m *mirror) shortRef(ref string) string {
	if ref == "" || ref == "HEAD" {
		return m.defaultBranch
	}
	return strings.TrimPrefix(ref, "refs/heads/")
}

func (m *mirror) commitOf(ctx context.Context, name string) (string, error) {
	return m.local.run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
}
