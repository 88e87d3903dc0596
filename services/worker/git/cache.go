package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// Cache is a folder of bare copies of repositories, which agents cannot reach.
type Cache string

// Entries lists the copies. Each one's time of change is that of its last use.
func (c Cache) Entries() []string {
	entries, _ := fs.Glob(os.DirFS(string(c)), "*.git") // a missing folder holds none
	for i := range entries {
		entries[i] = filepath.Join(string(c), entries[i])
	}
	return entries
}

// Remove deletes an entry, unless it is in use.
func (c Cache) Remove(entry string) bool {
	lock := flock.New(entry + ".lock")
	locked, _ := lock.TryLock()
	defer lock.Close()
	return locked && os.RemoveAll(entry) == nil
}

// mirror is a cache entry that has just been brought up to date.
type mirror struct {
	dir string
	// remote reaches the repository itself, from dir.
	remote runner
	// branch is empty unless the commit was asked for as a branch's.
	commit, branch string
}

// withMirror always asks the repository, so that what a caller may no longer read is not served from the cache.
func (r Remotes) withMirror(ctx context.Context, source job.Source, use func(mirror) error) error {
	git, grant, done, err := r.connect(ctx, source.Repo)
	if err != nil {
		return err
	}
	defer done()
	name := sha256.Sum256(fmt.Append(nil, grant.Credentials, source.Repo))
	m := mirror{dir: filepath.Join(string(r.Cache), hex.EncodeToString(name[:12])+".git")}
	lock := flock.New(m.dir + ".lock")
	if err = os.MkdirAll(string(r.Cache), 0o700); err == nil {
		_, err = lock.TryLockContext(ctx, 10*time.Millisecond)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	m.remote = git.in(m.dir)
	if err := m.fetch(ctx, source.Repo, int64(r.Settings.MaxWorkspaceMB)<<20); err != nil {
		// A fetch that was cut off leaves locks behind, which would fail every later one.
		return errors.Join(err, os.RemoveAll(m.dir))
	}
	if err := m.resolve(ctx, source); err != nil {
		return err
	}
	return errors.Join(use(m), os.Chtimes(m.dir, time.Time{}, time.Now()))
}

func (m *mirror) fetch(ctx context.Context, address string, limit int64) error {
	if _, err := os.Stat(m.dir); err != nil {
		if _, err := m.remote.in("").run(ctx, "init", "--quiet", "--bare", m.dir); err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for tick := time.Tick(time.Second); disk.Usage(m.dir) <= limit; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
		}
		stop(fmt.Errorf("the repository holds more than %d MiB (SHIM_MAX_WORKSPACE_MB)", limit>>20))
	}()
	// One pack, since loose objects are slow to copy and to store.
	_, err := m.remote.with(nil, [2]string{"fetch.unpackLimit", "1"}).run(ctx, "fetch", "--quiet", "--prune", "--", address, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
	return err
}

var defaultBranch = regexp.MustCompile(`(?m)^ref: refs/heads/(\S+)\s+HEAD$`)

func (m *mirror) resolve(ctx context.Context, source job.Source) (err error) {
	ref := strings.TrimPrefix(source.Ref, "refs/heads/")
	if ref == "" || ref == "HEAD" {
		heads, err := m.remote.run(ctx, "ls-remote", "--symref", "--", source.Repo, "HEAD")
		found := defaultBranch.FindStringSubmatch(heads)
		if found == nil {
			return cmp.Or(err, errors.New("it has no default branch with a commit: give a ref"))
		}
		ref = found[1]
	}
	commitOf := func(name string) (string, error) {
		return m.remote.run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	}
	if m.commit, err = commitOf("refs/heads/" + ref); err == nil {
		m.branch = ref
	} else if m.commit, err = commitOf(ref); err != nil {
		// Such as refs/pull/7/head, or a commit that is on no branch.
		if _, err = m.remote.run(ctx, "fetch", "--quiet", "--", source.Repo, "+"+ref+":refs/agentshim/asked"); err != nil {
			return fmt.Errorf("it has no ref %q (%w)", ref, err)
		}
		m.commit, err = commitOf("refs/agentshim/asked")
	}
	return err
}
