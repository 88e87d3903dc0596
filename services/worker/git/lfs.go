package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
)

const (
	lfsFilter  = "lfs"
	lfsCommand = "git-lfs filter-process"
)

// lfsConfig is what `git lfs install` writes, without its hooks. The agent has no credentials, so where it
// checks out another commit, that one's files may have to stay pointers.
const lfsConfig = `[filter "lfs"]
	clean = git-lfs clean -- %f
	smudge = git-lfs smudge -- %f
	process = ` + lfsCommand + `
	required = true
[lfs]
	skipDownloadErrors = true
`

func hasLFS(settings *config.Settings) bool {
	_, err := process.Find("git-lfs", settings.Env["PATH"])
	return err == nil
}

func withLFSFilter(git runner) runner {
	return git.set("filter.lfs.process", lfsCommand).set("filter.lfs.required", "true")
}

// onlyHTTPS keeps git-lfs from plain http, whatever the server tells it. It goes past a proxy to reach
// loopback, where nothing has a certificate that it would accept.
func onlyHTTPS(git runner) runner {
	return git.
		set("lfs.transfer.enableHrefRewrite", "true").
		set("url.https://.insteadOf", "https://"). // the longest match counts
		set("url.refused:.insteadOf", "h").
		set("url.refused:.insteadOf", "H")
}

// addLFSFiles replaces the pointers in a fresh checkout with their files. If it cannot, they stay, and the clone says why.
func (r Remotes) addLFSFiles(ctx context.Context, source job.Source, dir string, clone *Clone) error {
	git := newRunner(r.Settings).in(dir).withPatterns()
	pointers, err := git.run(ctx, "ls-files", "-z", "--", ":(attr:filter=lfs)")
	if err != nil {
		return err
	}
	err = errors.New("git-lfs is not installed on the worker")
	if hasLFS(r.Settings) {
		// Also with no such file yet, so that one which the agent adds is a pointer in its commits too.
		if err := configureLFS(dir); err != nil || pointers == "" {
			return err
		}
		if err = r.fetchLFS(ctx, source, dir, clone); err == nil {
			_, err = git.run(ctx, "lfs", "checkout")
		}
	}
	if err != nil && pointers != "" {
		clone.Skipped = append(clone.Skipped, fmt.Sprintf("The Git LFS files of %s are only pointers: %v.", source.Repo, err))
	}
	return context.Cause(ctx)
}

func configureLFS(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, ".git", "config"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(lfsConfig)
	return errors.Join(err, file.Close())
}

func (r Remotes) fetchLFS(ctx context.Context, source job.Source, dir string, clone *Clone) error {
	// Each file lies in the workspace twice, and the rest of the repository needs room too.
	limit := int64(r.Settings.MaxWorkspaceMB) << 20 / 4
	tooLarge := fmt.Errorf("they hold more than %d MiB, a quarter of SHIM_MAX_WORKSPACE_MB", limit>>20)
	return r.withMirror(ctx, source.Repo, func(m *mirror) error {
		return m.withScratch(ctx, func(s scratch) error {
			storage := filepath.Join(s.dir, "lfs")
			ctx, stop := withSizeLimit(ctx, storage, limit-clone.lfsBytes, tooLarge)
			defer stop()
			if _, err := s.lfs.run(ctx, "lfs", "fetch", "origin", source.Ref); err != nil {
				return err
			}
			size := disk.Usage(storage)
			if clone.lfsBytes+size > limit {
				return tooLarge
			}
			clone.lfsBytes += size
			// Copied, since those from a repository on this disk are hard links to its own.
			return os.CopyFS(filepath.Join(dir, ".git", "lfs"), os.DirFS(storage))
		})
	})
}

// lfsStorage is where git-lfs puts the files that it turns into pointers for the shadow.
func (s *Shadow) lfsStorage() string { return filepath.Join(s.location.State, "lfs") }

var lfsObjectToPush = regexp.MustCompile(`(?m)^push ([0-9a-f]{64}) => `)

// pushLFS uploads the files that the commit's new pointers name. Those that the agent added itself lie in the
// workspace, and the rest in the shadow.
func (s scratch) pushLFS(ctx context.Context, commit string, shadow *Shadow) error {
	git := s.lfs.set("lfs.locksVerify", "false")
	planned, err := git.run(ctx, "lfs", "push", "--dry-run", "origin", commit)
	if err != nil {
		return err
	}
	for _, found := range lfsObjectToPush.FindAllStringSubmatch(planned, -1) {
		id := found[1]
		name := path.Join("lfs", "objects", id[:2], id[2:4], id)
		into := filepath.Join(s.dir, name)
		err := copyOut(shadow.location.State, name, into)
		if errors.Is(err, fs.ErrNotExist) {
			err = copyOut(shadow.top, path.Join(".git", name), into)
		}
		// The server may have one that is in neither, and git-lfs says so if it does not.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	_, err = git.run(ctx, "lfs", "push", "origin", commit)
	return err
}

// copyOut copies a file from a folder in which an agent may have put a link or a pipe in its place.
func copyOut(dir, name, into string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	from, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := os.MkdirAll(filepath.Dir(into), 0o700); err != nil {
		return err
	}
	to, err := os.Create(into)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
