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
	"strings"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// lfsConfig is what `git lfs install` writes, without its hooks. The agent has no credentials, so where it
// checks out another commit, that one's files may have to stay pointers.
const lfsConfig = `[filter "lfs"]
	clean = git-lfs clean -- %f
	smudge = git-lfs smudge -- %f
	process = ` + gitcmd.LFSCommand + `
	required = true
[lfs]
	skipDownloadErrors = true
`

// onlyHTTPS keeps git-lfs from plain http, whatever the server tells it. It goes past a proxy to reach
// loopback, where nothing has a certificate that it would accept.
func onlyHTTPS(git gitcmd.Runner) gitcmd.Runner {
	return git.
		Set("lfs.transfer.enableHrefRewrite", "true").
		Set("url.https://.insteadOf", "https://"). // the longest match counts
		Set("url.refused:.insteadOf", "h").
		Set("url.refused:.insteadOf", "H")
}

// configureLFS is also for a repository with no LFS file yet, so that one which the agent adds is a pointer in its commits too.
// It must not come before the files are written, or git-lfs would fetch them from wherever the repository's .lfsconfig says.
func (b *builder) configureLFS(dir string) error {
	if !gitcmd.HasLFS(b.remotes.Settings) {
		return nil
	}
	return appendToFile(filepath.Join(dir, configFile), lfsConfig)
}

// addLFSFiles replaces the pointers in a fresh checkout with their files. If it cannot get them, they stay, and the checkout says why.
func (b *builder) addLFSFiles(ctx context.Context, m *mirror, p *part, dir string) error {
	if err := b.configureLFS(dir); err != nil {
		return err
	}
	git := m.local.In(dir).WithPatterns()
	pointers, err := git.Run(ctx, "ls-files", "-z", "--", ":(attr:filter=lfs)")
	if err != nil || pointers == "" {
		return err
	}
	storage := filepath.Join(dir, ".git", "lfs")
	if err := b.fetchLFS(ctx, m, p.head, storage); err != nil {
		b.skipped = append(b.skipped, fmt.Sprintf("The Git LFS files of %s are only pointers: %v.", m.address, err))
		return errors.Join(os.RemoveAll(storage), context.Cause(ctx))
	}
	p.hasLFSFiles = true
	_, err = git.Run(ctx, "lfs", "checkout")
	return err
}

func (b *builder) fetchLFS(ctx context.Context, m *mirror, head Head, into string) error {
	if !gitcmd.HasLFS(b.remotes.Settings) {
		return errors.New("git-lfs is not installed on the worker")
	}
	limit, tooLarge := b.remotes.lfsLimit()
	return m.withScratch(ctx, func(s scratch) error {
		if err := m.entry.lendLFSFiles(s.dir); err != nil {
			return err
		}
		storage := filepath.Join(s.dir, "lfs")
		err := withSizeLimit(ctx, storage, limit-b.lfsBytes, tooLarge, func(ctx context.Context) error {
			_, err := s.lfs.Run(ctx, "lfs", "fetch", "origin", head.Commit)
			return err
		})
		if err != nil {
			return err
		}
		b.lfsBytes += disk.Usage(storage)
		// Copied, since they may be hard links to the entry's, or to those of a repository on this disk.
		if err := os.CopyFS(into, os.DirFS(storage)); err != nil {
			return err
		}
		if head.IsDefault {
			m.entry.keepLFSFiles(s.dir)
		}
		return nil
	})
}

// lendLFSFiles lets git-lfs take what it needs from the entry instead of downloading it. It looks beside a repository's alternates.
func (e *entry) lendLFSFiles(gitDir string) error {
	objects := e.file("objects")
	return errors.Join(
		os.MkdirAll(objects, 0o700),
		os.MkdirAll(filepath.Join(gitDir, "objects", "info"), 0o700),
		os.WriteFile(filepath.Join(gitDir, gitcmd.AlternatesFile), []byte(gitcmd.AlternatesLine(objects)), 0o600),
	)
}

// keepLFSFiles swaps the entry's LFS files for a repository's. So the entry has those of one commit, and they do not pile up.
func (e *entry) keepLFSFiles(gitDir string) {
	e.files.Lock()
	defer e.files.Unlock()
	// If either fails, the next checkout downloads the files.
	_ = os.Rename(e.file("lfs"), filepath.Join(gitDir, "replaced"))
	_ = os.Rename(filepath.Join(gitDir, "lfs"), e.file("lfs"))
}

// lfsLimit bounds a checkout's LFS files. Each lies in the workspace twice, and the rest needs room too.
func (r Remotes) lfsLimit() (limit int64, tooLarge error) {
	limit = int64(r.Settings.DiskMB) << 20 / 4
	return limit, fmt.Errorf("they hold more than %d MiB, a quarter of SHIM_DISK_MB", limit>>20)
}

var lfsObjectID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// FetchLFSObject writes one LFS file of a repository, if the caller has the right to that. Nothing reaches the cache.
func (r Remotes) FetchLFSObject(ctx context.Context, address, id string, size int64, to io.Writer) error {
	limit, tooLarge := r.lfsLimit()
	if !lfsObjectID.MatchString(id) || size < 0 {
		return errors.New("that is not the hash and the size of an LFS file")
	}
	if size > limit {
		return tooLarge
	}
	pointer := fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", id, size)
	return r.withoutMirror(ctx, repo.WithoutUser(address), func(s scratch) error {
		// The file is kept back until git-lfs has succeeded, since that writes the pointer when it fails.
		err := withSizeLimit(ctx, s.dir, limit, tooLarge, func(ctx context.Context) error {
			return s.lfs.Stream(ctx, strings.NewReader(pointer), io.Discard, "lfs", "smudge")
		})
		if err != nil || size == 0 {
			return err
		}
		file, err := os.Open(filepath.Join(s.dir, lfsObjectPath(id)))
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(to, file)
		return err
	})
}

// lfsObjectPath returns where an LFS file lies in a git directory.
func lfsObjectPath(id string) string { return path.Join("lfs", "objects", id[:2], id[2:4], id) }

var lfsObjectToPush = regexp.MustCompile(`(?m)^push ([0-9a-f]{64}) => `)

// pushLFS uploads the files that the commit's new pointers name. Those that the agent added itself lie in the
// workspace, and the rest in the shadow.
func (s scratch) pushLFS(ctx context.Context, commit string, from *shadow.Shadow) error {
	git := s.lfs.Set("lfs.locksVerify", "false")
	planned, err := git.Run(ctx, "lfs", "push", "--dry-run", "origin", commit)
	if err != nil {
		return err
	}
	for _, found := range lfsObjectToPush.FindAllStringSubmatch(planned, -1) {
		id := found[1]
		name := lfsObjectPath(id)
		into := filepath.Join(s.dir, name)
		err := copyOut(from.StateDir(), name, into)
		if errors.Is(err, fs.ErrNotExist) {
			err = copyOut(from.Top(), path.Join(".git", name), into)
		}
		// The server may have one that is in neither, and git-lfs says so if it does not.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	_, err = git.Run(ctx, "lfs", "push", "origin", commit)
	return err
}

// copyOut copies a file from a folder in which an agent may have put a link or a pipe in its place.
func copyOut(dir, name, into string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	from, err := disk.OpenToRead(root, name)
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
