package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/gateway/archive"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	maxBinaryFileBytes = 8 << 20
	// usualListingBytes is a guess, since a listing's size is known only once it has been read.
	usualListingBytes = 32 << 10
)

var (
	errNoText   = errors.New("the file is no text")
	errPageFull = errors.New("the page is full")
)

// Files reads a conversation's private workspace from the store. So it needs no worker, and no path can lead outside.
type Files struct {
	conversations *Conversations
	blobs         blob.Store
}

// File is the content of a path in a workspace.
type File struct {
	// Path is relative to the workspace's top.
	Path string
	// Page is part of a text file or of a folder's listing. It is nil for a binary file.
	Page *api.TextPage
	// Binary is the whole of a file that is no text.
	Binary []byte
}

// Read returns a file, or the listing of a folder.
func (f *Files) Read(ctx context.Context, conn Connection, args api.ReadFile) (File, error) {
	wanted, err := parseTextRange(conn, args.TextRange)
	if err != nil {
		return File{}, err
	}
	layers, err := f.layers(ctx, conn, api.AnyConversation{ConversationRef: args.ConversationRef, OtherCaller: args.OtherCaller})
	if err != nil {
		return File{}, err
	}
	return reserving(ctx, func(memory *budget.Reservation) (File, error) {
		if err := memory.Grow(snapshot.ReadBytes); err != nil {
			return File{}, err
		}
		defer memory.Shrink(snapshot.ReadBytes)
		return fileReader{blobs: f.blobs, layers: layers, wanted: wanted, memory: memory}.read(ctx, args.Path)
	})
}

// layers returns a conversation's stored files, as of its last step.
func (f *Files) layers(ctx context.Context, conn Connection, ref api.AnyConversation) (snapshot.Layers, error) {
	conversation, err := f.findAtLastStep(ctx, conn, ref.ConversationRef, ref.OtherCaller)
	switch {
	case err != nil:
		return snapshot.Layers{}, err
	case conversation.Workspace.Directory != "":
		return snapshot.Layers{}, fmt.Errorf("this conversation works in %s, which is not stored: read the file there",
			conversation.Workspace.Directory)
	case conversation.Checkpoint.Unsaved:
		return snapshot.Layers{}, job.Errorf(job.StoreError,
			"the last turn could not be saved, so the stored files are out of date: read_job has its diff")
	}
	return snapshot.Layers{Bases: conversation.Checkpoint.Bases, Chain: conversation.Checkpoint.Files}, nil
}

// Export returns a conversation's workspace and transcript, with the memory to write them. No file is read before Archive.Write.
func (f *Files) Export(ctx context.Context, conn Connection, args api.AnyConversation) (*archive.Archive, error) {
	conversation, err := f.find(ctx, conn, args.ConversationRef, args.OtherCaller)
	if err != nil {
		return nil, err
	}
	if _, err := budget.Reserve(ctx, archive.MemoryBytes); err != nil {
		return nil, err
	}
	opened, err := archive.Open(ctx, f.blobs, conversation.Checkpoint)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	return opened, nil
}

// find returns a conversation whose files the caller may read. That takes the right to each of its repositories, as it is now.
// It is the reader's right that counts, so an admin cannot reach a repository through another caller's conversation.
func (f *Files) find(ctx context.Context, conn Connection, ref api.ConversationRef, of api.OtherCaller) (*job.Conversation, error) {
	conversation, err := f.conversations.find(ctx, conn, ref, of)
	if err != nil {
		return nil, err
	}
	if err := repo.CheckBases(conversation.Checkpoint.Bases, conn.Settings.AllowedRepos, conn.Caller.Repos); err != nil {
		return nil, err
	}
	return conversation, nil
}

// findAtLastStep is find that gives the conversation the checkpoint of its unfinished turn, if that has saved one.
func (f *Files) findAtLastStep(
	ctx context.Context, conn Connection, ref api.ConversationRef, of api.OtherCaller,
) (*job.Conversation, error) {
	conversation, err := f.find(ctx, conn, ref, of)
	if err != nil || len(conversation.Jobs) == 0 {
		return conversation, err
	}
	first, err := f.conversations.broker.Job(ctx, conversation.Jobs[0])
	switch {
	case err != nil && !errors.Is(err, ErrNotFound):
		return nil, job.AsError(err, job.StoreError)
	case err != nil || first.State.Final() || first.ConversationUID != conversation.UID:
		return f.find(ctx, conn, ref, of) // the turn has left its files to the conversation since that was read
	case first.Step == nil || first.Step.Checkpoint == nil || first.Step.Checkpoint.Unsaved:
		return conversation, nil
	}
	if err := repo.CheckBases(first.Step.Checkpoint.Bases, conn.Settings.AllowedRepos, conn.Caller.Repos); err != nil {
		return nil, err
	}
	atStep := *conversation
	atStep.Checkpoint = *first.Step.Checkpoint
	if changes := first.Step.Changes; changes != nil {
		atStep.Checkpoint.Changes.Head = changes.Head
	}
	return &atStep, nil
}

// fileReader reads one path for one call.
type fileReader struct {
	blobs  blob.Store
	layers snapshot.Layers
	wanted textRange
	memory *budget.Reservation
}

// find returns a file, or nil for a folder, and its path in the usual form.
func (r fileReader) find(ctx context.Context, given string) (file *snapshot.File, name string, err error) {
	name = path.Clean(cmp.Or(strings.TrimLeft(given, "/"), "."))
	if name == "." {
		return nil, name, nil
	}
	file, err = snapshot.Find(ctx, r.blobs, r.layers, name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || r.hides(name):
		return nil, "", fmt.Errorf("there is no %q in the stored workspace: give a path from its top, or . for a listing",
			job.CutChars(given, 200))
	case err != nil:
		return nil, "", job.AsError(err, job.StoreError)
	case file.Mode.IsDir():
		return nil, name, nil
	case file.Link != "":
		return nil, "", fmt.Errorf("%q is a link to %q, and links are not followed", name, file.Link)
	}
	return file, name, nil
}

func (r fileReader) read(ctx context.Context, given string) (File, error) {
	file, name, err := r.find(ctx, given)
	if err != nil {
		return File{}, err
	}
	if file == nil {
		return r.list(ctx, name)
	}
	page, err := r.wanted.read(r.memory, file.Size(), func(p *pager) error { return copyText(p, file) })
	if errors.Is(err, errNoText) {
		return r.readBinary(file)
	}
	return pageOfFile(name, page, err)
}

func (r fileReader) hides(name string) bool {
	return len(r.layers.Bases) > 0 && archive.IsBookkeeping(name)
}

func pageOfFile(name string, page api.TextPage, err error) (File, error) {
	if err != nil {
		return File{}, job.AsError(err, job.StoreError)
	}
	return File{Path: name, Page: &page}, nil
}

// copyText fails with errNoText at the first byte that is none. It reads a text to its end, since only that verifies it.
func copyText(out io.Writer, file *snapshot.File) error {
	content := file.Open()
	defer content.Close()
	_, err := io.Copy(withoutNUL{out}, transform.NewReader(content, encoding.UTF8Validator))
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		return errNoText
	}
	return err
}

type withoutNUL struct{ out io.Writer }

func (w withoutNUL) Write(text []byte) (int, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return 0, errNoText
	}
	return w.out.Write(text)
}

func (r fileReader) readBinary(file *snapshot.File) (File, error) {
	if file.Size() > maxBinaryFileBytes {
		return File{}, fmt.Errorf("%q is no text, and has more than %d MiB: get it with `agentshim sessions export`",
			file.Path, maxBinaryFileBytes>>20)
	}
	if err := r.memory.Grow(file.Size()); err != nil {
		return File{}, err
	}
	content := file.Open()
	defer content.Close()
	whole := bytes.NewBuffer(make([]byte, 0, file.Size()+bytes.MinRead))
	if _, err := whole.ReadFrom(content); err != nil {
		return File{}, job.AsError(err, job.StoreError)
	}
	return File{Path: file.Path, Binary: whole.Bytes()}, nil
}

// list returns one name on each line, sorted.
func (r fileReader) list(ctx context.Context, folder string) (File, error) {
	page, err := r.wanted.read(r.memory, usualListingBytes, func(p *pager) error {
		err := snapshot.List(ctx, r.blobs, r.layers, folder, func(file *snapshot.File) error {
			if p.IsFull() {
				return errPageFull
			}
			if r.hides(file.Path) {
				return nil
			}
			_, err := io.WriteString(p, lineOf(file))
			return err
		})
		if errors.Is(err, errPageFull) {
			return nil
		}
		return err
	})
	return pageOfFile(folder, page, err)
}

// lineOf ends a folder's name with a slash, and quotes an awkward name.
func lineOf(file *snapshot.File) string {
	line := path.Base(file.Path)
	if file.Mode.IsDir() {
		line += "/"
	}
	if strings.ContainsAny(line, "\n\"") || !utf8.ValidString(line) {
		line = strconv.Quote(line)
	}
	return line + "\n"
}
