package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/git/refs"
	"github.com/agentshim/agentshim/services/worker/git/uploadpack"
)

// Head is what a remote said of a ref, and of all its branches and tags. Equal heads give equal checkouts.
type Head struct {
	// Address is the one that the repository answers at.
	Address string
	// Commit is empty for a repository that has none yet.
	Commit string
	// Branch is empty unless the ref names a branch. IsDefault says that it is the remote's default one.
	Branch    string
	IsDefault bool
	// Credentials says that the operator's credentials were used to ask.
	Credentials bool
	// Refs has all branches and tags. A head without them stands for a stored base: its commit is taken from the
	// cache without asking the remote, if it is there.
	Refs refs.Set
	// DefaultBranch is empty if the remote has none.
	DefaultBranch string
}

func (h Head) isSHA256() bool { return len(h.Commit) == gitcmd.SHA256Digits || h.Refs.IsSHA256() }

// shortHash matches the start of a commit's hash, alone or as `git describe` gives it.
var shortHash = regexp.MustCompile(`(^|-g)[0-9a-fA-F]{4,63}$`)

// Resolve checks the caller's right to a repository, and asks it what a ref names now. It always asks, so that no task
// starts from a stale head, and what a caller may no longer read is not served from the cache. It fetches only if the ref
// is a shortened hash, which no server looks up.
func (r Remotes) Resolve(ctx context.Context, source job.Source) (Head, error) {
	head, err := r.resolve(ctx, source)
	return head, cannotClone(source.Repo, err)
}

func cannotClone(address string, err error) error {
	if _, hasCode := errors.AsType[*job.Error](err); err == nil || hasCode {
		return err
	}
	return job.Errorf(job.WorkspaceError, "cannot clone %s: %v", repo.WithoutUser(address), err)
}

func (r Remotes) resolve(ctx context.Context, source job.Source) (Head, error) {
	head, listed, err := r.ask(ctx, source.Repo, source.Ref)
	if err != nil {
		return Head{}, err
	}
	name := shortRef(source.Ref, head.DefaultBranch)
	if name == "" {
		return Head{}, errors.New("it has no default branch with a commit: give a ref")
	}
	head.Commit, head.Branch = listed.Find(name)
	if listed.IsEmpty() && name == head.DefaultBranch {
		head.Branch = name
	}
	if head.Commit == "" && shortHash.MatchString(name) {
		err = r.withMirrorAt(ctx, head, func(m *mirror) error {
			head.Commit, _ = m.commitOf(ctx, name) // It fails if there is none, or more than one.
			return nil
		})
	}
	if err == nil && head.Commit == "" && head.Branch == "" {
		err = fmt.Errorf("it has no ref %q", name)
	}
	head.IsDefault = head.Branch != "" && head.Branch == head.DefaultBranch
	return head, err
}

// shortRef returns a caller's ref as a short name, with the default branch in place of none.
func shortRef(name, defaultBranch string) string {
	if name == "" || name == "HEAD" {
		return defaultBranch
	}
	return strings.TrimPrefix(name, "refs/heads/")
}

// ask returns a head with no commit chosen yet, and a listing that also has the refs which that name may stand for.
func (r Remotes) ask(ctx context.Context, address, name string) (Head, refs.Listing, error) {
	grant, err := r.grant(address)
	if err != nil {
		return Head{}, refs.Listing{}, err
	}
	listed, address, err := r.listRefs(ctx, repo.WithoutUser(address), name)
	if err != nil {
		return Head{}, refs.Listing{}, err
	}
	head := Head{Address: address, Credentials: grant.Credentials, Refs: listed.Set(), DefaultBranch: listed.DefaultBranch}
	if listed.IsEmpty() {
		head.DefaultBranch, err = r.unbornBranch(ctx, address)
	}
	return head, listed, err
}

const (
	// listTimeout bounds the wait for a list of refs.
	listTimeout = 2 * time.Minute
	// lsRemoteFor is how long a remote is asked with git alone after the quicker way has failed.
	lsRemoteFor = 10 * time.Minute
)

// listRefs first tries one request on a kept connection, for only the refs that matter. Git itself needs a new connection,
// and lists every pull request, but it knows every kind of server and login, and says best why one fails.
func (r Remotes) listRefs(ctx context.Context, address, name string) (listed refs.Listing, answersAt string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("it did not list its refs within %v", listTimeout))
	defer cancel()
	until, _ := r.Cache.needsLsRemote.Get(address)
	if time.Now().Before(until) {
		return r.lsRemote(ctx, address)
	}
	var lines []string
	err = r.withServer(ctx, address, func(server uploadpack.Server) (err error) {
		lines, err = uploadpack.ListRefs(ctx, server, refs.Prefixes(name))
		return err
	})
	if errors.Is(err, errNotPublic) {
		return refs.Listing{}, "", err
	}
	// An empty list may also be how a server takes a request that it does not understand.
	listed = refs.ParseLsRefs(lines)
	if err == nil && !listed.IsEmpty() {
		return listed, address, nil
	}
	listed, answersAt, err = r.lsRemote(ctx, address)
	if err == nil {
		r.Cache.needsLsRemote.Add(address, time.Now().Add(lsRemoteFor))
	}
	return listed, answersAt, err
}

var redirected = regexp.MustCompile(`returned error: 30[12378]`)

// lsRemote follows no redirect, but where there is one it tries the address with .git at its end, which is where GitLab's lead.
func (r Remotes) lsRemote(ctx context.Context, address string) (listed refs.Listing, answersAt string, err error) {
	err = r.withoutMirror(ctx, address, func(s scratch) error {
		git := s.remote.Set("protocol.version", "0") // Version 2 would take one more request for the same list.
		output, err := git.Run(ctx, "ls-remote", "--symref", "--", address)
		if err != nil && redirected.MatchString(err.Error()) {
			address = withoutSuffix(address) + ".git"
			var again error
			if output, again = git.Run(ctx, "ls-remote", "--symref", "--", address); again != nil {
				return fmt.Errorf("%w; no redirect is followed, so give the address that the repository has now", err)
			}
			err = nil
		}
		listed = refs.ParseLsRemote(output)
		return err
	})
	return listed, address, err
}

// withoutSuffix returns the part that all spellings of a repository's address share.
func withoutSuffix(address string) string {
	return strings.TrimSuffix(strings.TrimRight(address, "/"), ".git")
}

// unbornBranch returns the default branch of a repository with no commit, or main if its server does not say.
// Of git's commands, only a clone learns that.
func (r Remotes) unbornBranch(ctx context.Context, address string) (branch string, err error) {
	err = r.withoutMirror(ctx, address, func(s scratch) error {
		git := s.remote.Set("init.defaultBranch", "main")
		if _, err := git.Run(ctx, "clone", "--quiet", "--bare", "--origin=remote", "--", address, "empty"); err != nil {
			return err
		}
		content, err := os.ReadFile(filepath.Join(s.dir, "empty", "HEAD"))
		branch = strings.TrimSpace(strings.TrimPrefix(string(content), "ref: refs/heads/"))
		return err
	})
	return branch, err
}
