package shadow

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// foundBases is what a shadow remembers of its bases, so that a turn need not ask git for them again.
type foundBases struct {
	// tree is what Base returns, once that has taken a command.
	tree string
	// objects describes the repositories' folders of objects as they were when git last had every base.
	objects string
}

// Base returns the commit or tree that a private workspace began as, or "" if it began with no files.
func (s *Shadow) Base(ctx context.Context) (string, error) {
	if s.bases.tree != "" {
		return s.bases.tree, nil
	}
	commits := map[string]string{}
	for _, mount := range s.location.Mounts {
		commits[mount.Path] = mount.Base.Commit
	}
	tree, err := s.Combine(ctx, commits)
	s.bases.tree = tree
	return tree, err
}

// IsBase reports whether a name is the commit of the workspace's one repository, which stands for its unchanged files.
func (s *Shadow) IsBase(name string) bool { return name != "" && name == s.location.topCommit() }

// LostBases returns the mounts whose bases git no longer has, as after the agent has deleted a repository.
func (s *Shadow) LostBases(ctx context.Context) (lost []job.Mount) {
	objects := s.describeObjects()
	if objects == s.bases.objects {
		return nil
	}
	for _, mount := range s.location.Mounts {
		if mount.Base.Commit == "" {
			continue
		}
		if _, err := s.TreeOf(ctx, mount.Base.Commit); err != nil {
			lost = append(lost, mount)
		}
	}
	if len(lost) == 0 {
		s.bases.objects = objects
	}
	return lost
}

// describeObjects gives another text whenever a mount's repository may have lost a pack. It is never empty.
func (s *Shadow) describeObjects() string {
	var files []string
	for _, mount := range s.location.Mounts {
		objects := filepath.Join(s.top, mount.Path, ".git", "objects")
		files = append(files, objects, filepath.Join(objects, "pack"), filepath.Join(objects, "info", "alternates"))
	}
	return "found\n" + gitcmd.DescribeFiles(files)
}

// borrowBases lets our git read each mount's objects. It reads the shared history directly, which the agent cannot take away.
func (s *Shadow) borrowBases() error {
	var errs []error
	for _, mount := range s.location.Mounts {
		for _, root := range []string{s.location.History, s.top} {
			gitDir := filepath.Join(root, mount.Path, ".git")
			if root != "" && agent.Exists(filepath.Join(gitDir, "objects")) {
				errs = append(errs, s.borrow(gitDir))
			}
		}
	}
	return errors.Join(errs...)
}
