package shadow

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/process"
)

// This file works on the contents of single files, and needs no work tree.

// Read returns the content of a file's version.
func (s *Shadow) Read(ctx context.Context, id string) ([]byte, error) {
	var content bytes.Buffer
	err := s.git.Stream(ctx, nil, &content, "cat-file", "blob", id)
	return content.Bytes(), err
}

// Lacks returns those of the objects that git does not have.
func (s *Shadow) Lacks(ctx context.Context, ids []string) (map[string]bool, error) {
	lacking := map[string]bool{}
	listed, err := s.git.RunWithInput(ctx, gitcmd.JoinLines(ids), "cat-file", "--batch-check=%(objectname)")
	for line := range strings.SplitSeq(listed, "\n") {
		if id, isMissing := strings.CutSuffix(line, " missing"); isMissing {
			lacking[id] = true
		}
	}
	return lacking, err
}

// ImportPatched adds the versions that a patch makes of these files. With reverse, it adds those that the patch was made from.
func (s *Shadow) ImportPatched(ctx context.Context, files map[string]diff.Version, patch []byte, reverse bool) error {
	if len(patch) == 0 {
		return nil
	}
	index := s.scratchPath("patched")
	defer os.Remove(index)
	git := s.git.WithIndex(index)
	if err := s.putEntries(ctx, git, files); err != nil {
		return err
	}
	command := []string{"apply", "--cached", "--whitespace=nowarn"}
	if reverse {
		command = append(command, "--reverse")
	}
	return git.Stream(ctx, bytes.NewReader(patch), &bytes.Buffer{}, command...)
}

// MergeContents joins what two versions of a file have changed in a third, line by line. It returns "" if they conflict,
// as any two changes of a binary file do.
func (s *Shadow) MergeContents(ctx context.Context, base, ours, theirs string) (string, error) {
	command := []string{"merge-file", "--quiet", "--stdout"}
	for _, id := range []string{ours, base, theirs} {
		content, err := s.Read(ctx, id)
		if err != nil {
			return "", err
		}
		file := s.scratchPath("merge")
		defer os.Remove(file)
		if err := os.WriteFile(file, content, 0o600); err != nil {
			return "", err
		}
		command = append(command, file)
	}
	var merged bytes.Buffer
	err := s.git.Stream(ctx, nil, &merged, command...)
	// It exits with the number of conflicts, and with 255 for a binary file.
	if failure, ok := errors.AsType[*gitcmd.Failure](err); ok && process.ExitCode(failure) > 0 {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return s.git.RunWithInput(ctx, merged.String(), "hash-object", "-w", "--no-filters", "--stdin")
}

// scratchPath returns an unused path that our git may write to.
func (s *Shadow) scratchPath(purpose string) string {
	return filepath.Join(s.location.State, purpose+"-"+job.NewToken())
}
