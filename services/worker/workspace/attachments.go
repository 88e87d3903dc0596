package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// maxFileNameBytes leaves room for a number before the name, on any file system.
const maxFileNameBytes = 120

// attachments is the files that have come with a conversation's messages. They lie in HOME, and so are in no diff and no push.
// It is safe for concurrent use.
type attachments struct {
	mu   sync.Mutex
	tree *snapshot.Tree
	// isUnsaved says that files have been added since the last save.
	isUnsaved bool
}

func newAttachments(dir Dir, key launcher.Key, blobs blob.Store, owner string) *attachments {
	return &attachments{tree: &snapshot.Tree{
		Blobs:    blobs,
		Owner:    owner,
		Anchor:   dir.Home(),
		Dir:      cmp.Or(key.Launcher.Agent.AttachmentsDir, agent.DefaultAttachmentsDir),
		MaxBytes: int64(key.Launcher.Settings.MaxWorkspaceMB) << 20,
	}}
}

func (a *attachments) path() string { return filepath.Join(a.tree.Anchor, a.tree.Dir) }

// Attach writes a message's attachments into a folder with that name. It returns the message as an agent.Turn takes it.
// It may run beside a save.
func (w *Workspace) Attach(folder string, message job.Prompt) (job.Prompt, error) {
	if !message.HasAttachments() {
		return message, nil
	}
	a := w.attachments
	a.mu.Lock()
	defer a.mu.Unlock()
	a.isUnsaved = true
	var list strings.Builder
	for i, part := range message.Only(job.ImagePart, job.FilePart) {
		// With the number, no two names are alike, and none means anything to a CLI or to Windows.
		name := fmt.Sprintf("%s/%d-%s", folder, i+1, fileName(part))
		if err := (agent.Launch{Home: a.tree.Anchor}).WriteFile(a.tree.Dir+"/"+name, []byte(part.Content.Inline)); err != nil {
			return nil, job.Errorf(job.WorkspaceError, "an attachment could not be written: %v", err)
		}
		fmt.Fprintf(&list, "\n- %s (%d bytes)", filepath.Join(a.path(), name), part.Content.Size())
	}
	where := job.TextPrompt("\n\nThese files are attached, outside the workspace:" + list.String())
	return slices.Concat(message.Only(job.TextPart), where, message.Only(job.ImagePart)), nil
}

// fileName returns the end of an attachment's name, with only the characters that are safe in a path and in a command line.
func fileName(part job.Part) string {
	name := part.Name[strings.LastIndexAny(part.Name, `/\`)+1:]
	name = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name)
	name = cmp.Or(strings.TrimRight(name, "."), "file")
	extension := job.CutBytes(path.Ext(name), maxFileNameBytes/4)
	if extension == "" && part.Type == job.ImagePart {
		extension = "." + path.Base(part.MediaType) // The CLIs' tools go by it.
	}
	return job.CutBytes(strings.TrimSuffix(name, extension), maxFileNameBytes-len(extension)) + extension
}

// restore brings the folder to a chain. It makes none for a conversation without attachments.
func (a *attachments) restore(ctx context.Context, chain job.Chain) error {
	if _, err := os.Lstat(a.path()); err != nil && chain.Head == nil {
		return nil
	}
	return a.tree.Restore(ctx, snapshot.Layers{Chain: chain}, snapshot.DeleteLeftOut)
}

// keepUnsaved has the next save store all that a turn has left here.
func (a *attachments) keepUnsaved() { a.isUnsaved = agent.IsDir(a.path()) }

// SaveAttachments stores those that are new. It may run beside Watch.Save. Its result is valid also with an error.
func (w *Workspace) SaveAttachments(ctx context.Context, chain job.Chain) (snapshot.Saved, error) {
	a := w.attachments
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.isUnsaved {
		return snapshot.Saved{Chain: chain}, nil
	}
	saved, err := a.tree.Save(ctx, snapshot.Layers{Chain: chain})
	if err != nil {
		return snapshot.Saved{Chain: chain}, err
	}
	a.isUnsaved = false
	return saved, nil
}
