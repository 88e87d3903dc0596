package incoming

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/internal/native/gitrepo"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// maxObjectBytes bounds a commit, and a file that is put back as it was.
const maxObjectBytes = 16 << 20

// originals has the files and links of the commits that the conversation began at, by their paths in the workspace.
//
// Only those commits' hashes can be trusted. The agent could have stored other content under any hash, and git does not check
// what it reads, so everything is checked here. A repository that fails has no originals, and so keeps none of its settings.
type originals map[string]original

type original struct {
	gitrepo.Entry
	git gitcmd.Runner
}

func readOriginals(ctx context.Context, all repositories, starts []api.Start) originals {
	found := originals{}
	for _, start := range starts {
		found.add(ctx, all, path.Clean(start.Path), start.Commit)
	}
	return found
}

// add adds a commit's files, and those of the commits that it has its submodules at.
func (o originals) add(ctx context.Context, all repositories, workTree, commit string) {
	repository, ok := all[workTree]
	if !ok || commit == "" {
		return
	}
	for _, entry := range listCommit(ctx, repository, commit) {
		name := path.Join(workTree, entry.Path)
		if entry.Mode == gitrepo.ModeSubmodule {
			o.add(ctx, all, name, entry.ID)
		} else {
			o[name] = original{Entry: entry, git: repository.Git}
		}
	}
}

// listCommit returns a commit's entries, or nothing unless they give the commit's tree again.
func listCommit(ctx context.Context, repository gitrepo.Repository, commit string) []gitrepo.Entry {
	text, err := readObject(ctx, repository.Git, "commit", commit)
	if err != nil {
		return nil
	}
	firstLine, _, _ := strings.Cut(string(text), "\n")
	tree := strings.TrimPrefix(firstLine, "tree ")
	listed, err := gitrepo.ReadTree(ctx, repository.Git, tree)
	if err != nil {
		return nil
	}
	index := filepath.Join(repository.GitDir, "index-to-check")
	defer os.Remove(index)
	git := repository.Git.WithIndex(index)
	if gitrepo.WriteIndex(ctx, git, listed) != nil {
		return nil
	}
	if again, _ := git.Run(ctx, "write-tree", "--missing-ok"); again != tree {
		return nil
	}
	checked, _ := gitrepo.ReadIndex(ctx, git) // The listing may have had more than git took.
	return checked
}

// readObject returns an object's content, if that has the object's hash.
func readObject(ctx context.Context, git gitcmd.Runner, kind, id string) ([]byte, error) {
	var content boundedBuffer
	if err := git.Stream(ctx, nil, &content, "cat-file", kind, "--end-of-options", id); err != nil {
		return nil, err
	}
	if !hasHash(kind, bytes.NewReader(content), int64(len(content)), id) {
		return nil, fmt.Errorf("the %s %s is forged or damaged", kind, id)
	}
	return content, nil
}

// hasHash reports whether git would give content that ID.
func hasHash(kind string, content io.Reader, size int64, id string) bool {
	digest := sha1.New()
	if len(id) == gitcmd.SHA256Digits {
		digest = sha256.New()
	}
	fmt.Fprintf(digest, "%s %d\x00", kind, size)
	_, err := io.Copy(digest, content)
	return err == nil && hex.EncodeToString(digest.Sum(nil)) == id
}

type boundedBuffer []byte

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(*b)+len(data) > maxObjectBytes {
		return 0, fmt.Errorf("the object has more than %d MiB", maxObjectBytes>>20)
	}
	*b = append(*b, data...)
	return len(data), nil
}

// isAt reports whether a path holds the original.
func (o original) isAt(root *os.Root, name string) bool {
	if target, err := root.Readlink(name); err == nil {
		return o.isLink() && hasHash("blob", strings.NewReader(target), int64(len(target)), o.ID)
	}
	file, err := root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	return err == nil && !o.isLink() && hasHash("blob", file, info.Size(), o.ID)
}

// writeTo makes the original at a path that is free.
func (o original) writeTo(ctx context.Context, root *os.Root, name string) error {
	content, err := readObject(ctx, o.git, "blob", o.ID)
	if err != nil {
		return err
	}
	if err := root.MkdirAll(path.Dir(name), os.ModePerm); err != nil {
		return err
	}
	switch o.Mode {
	case gitrepo.ModeLink:
		return root.Symlink(string(content), name)
	case "100755":
		return root.WriteFile(name, content, 0o777)
	}
	return root.WriteFile(name, content, 0o666)
}

func (o original) isLink() bool { return o.Mode == gitrepo.ModeLink }
