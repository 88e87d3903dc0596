package apply

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

var (
	lf   = []byte("\n")
	crlf = []byte("\r\n")
	// lfsPointer matches what git keeps in the place of a Git LFS file, and finds its object's ID.
	lfsPointer = regexp.MustCompile(`\Aversion https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize \d+\n\z`)
)

// renderer turns the results of edits from git's form into what belongs on disk.
type renderer struct {
	view  *shadow.Shadow
	files *files
	// contents is as in wanted.
	contents map[string]string
}

// rendered is a regular file's content, or a link's target.
type rendered struct {
	content []byte
	isLink  bool
}

// each calls use for each edit that has a result, with that edit's position.
func (r renderer) each(ctx context.Context, edits []edit, use func(i int, file rendered) error) error {
	results := map[string]diff.Version{}
	var paths []string
	for _, e := range edits {
		if e.result.Mode != 0 {
			results[e.path] = e.result
			paths = append(paths, e.path)
		}
	}
	inLFS, _, err := r.view.Filters(ctx, paths)
	if err != nil {
		return err
	}
	slices.Sort(inLFS)
	dir, err := r.view.CheckOut(ctx, results)
	if err != nil {
		return err
	}
	checkedOut, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer checkedOut.Close()
	for i, e := range edits {
		if e.result.Mode == 0 {
			continue
		}
		_, isInLFS := slices.BinarySearch(inLFS, e.path)
		file, err := r.render(ctx, checkedOut, e, isInLFS)
		if err == nil {
			err = use(i, file)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", e.path, err)
		}
	}
	return nil
}

func (r renderer) render(ctx context.Context, checkedOut *os.Root, e edit, isInLFS bool) (rendered, error) {
	info, err := checkedOut.Lstat(e.path)
	if err != nil {
		return rendered{}, err
	}
	if info.Mode().Type() == fs.ModeSymlink {
		target, err := checkedOut.Readlink(e.path)
		return rendered{content: []byte(target), isLink: true}, err
	}
	content, err := checkedOut.ReadFile(e.path)
	if err != nil {
		return rendered{}, err
	}
	if pointer := lfsPointer.FindSubmatch(content); pointer != nil && (isInLFS || r.contents[e.result.ID] != "") {
		content, err = r.readLFS(ctx, e, string(pointer[1]))
	} else {
		content, err = r.keepLineEnds(ctx, e, content)
	}
	return rendered{content: content}, err
}

// readLFS returns the content that a pointer stands for, from the change set or else from the user's repository.
func (r renderer) readLFS(ctx context.Context, e edit, oid string) (content []byte, err error) {
	if id := r.contents[e.result.ID]; id != "" {
		content, err = r.view.Read(ctx, id)
	} else {
		content = r.view.ReadLFSObject(e.path, oid)
	}
	if sum := sha256.Sum256(content); err == nil && hex.EncodeToString(sum[:]) != oid {
		return nil, fmt.Errorf("neither the diff (SHIM_MAX_DIFF_MB) nor the repository has its Git LFS object %s", oid)
	}
	return content, err
}

// keepLineEnds gives a text the line ends that the user's file has, where git takes both kinds for the same.
// A checkout would use the kind that the settings name, and so change each line of a file that has the other.
func (r renderer) keepLineEnds(ctx context.Context, e edit, content []byte) ([]byte, error) {
	if e.present == nil || !e.present.Mode().IsRegular() || bytes.IndexByte(content, 0) >= 0 {
		return content, nil
	}
	present, err := agent.ReadRegular(r.files.root, r.files.inRoot(e.path), e.present.Size())
	from, to := lineEndOf(content), lineEndOf(present)
	if err != nil || from == nil || to == nil || bytes.Equal(from, to) {
		return content, err
	}
	for _, version := range []diff.Version{e.ours, e.result} {
		// What git has stored with CRLF, it does not convert, so the difference is meant.
		if stored, err := r.view.Read(ctx, version.ID); err != nil || bytes.Contains(stored, crlf) {
			return content, err
		}
	}
	return bytes.ReplaceAll(content, from, to), nil
}

// lineEndOf returns how all lines of a text end, or nil if it has none or both kinds.
func lineEndOf(text []byte) []byte {
	switch lines := bytes.Count(text, lf); {
	case lines == 0:
		return nil
	case bytes.Count(text, crlf) == lines:
		return crlf
	case !bytes.Contains(text, crlf):
		return lf
	}
	return nil
}
