package service

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

const (
	maxTextFileBytes   = 64 << 20
	maxBinaryFileBytes = 8 << 20
)

// Files reads a conversation's private workspace from its last checkpoint. So it needs no worker, and no path can lead outside.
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
	files, err := f.storedFiles(ctx, conn, args)
	if err != nil {
		return File{}, err
	}
	manifest, reader, err := snapshot.Load(ctx, f.blobs, files)
	if err != nil {
		return File{}, job.AsError(err, job.StoreError)
	}
	name := path.Clean(cmp.Or(strings.TrimLeft(args.Path, "/"), "."))
	entry := manifest[name]
	switch {
	case name == "." || entry != nil && entry.Mode.IsDir():
		return File{Path: name, Page: new(wanted.of(listFolder(manifest, name)))}, nil
	case entry == nil:
		return File{}, fmt.Errorf("there is no %q in the stored workspace: give a path from its top, or . for a listing",
			job.CutChars(args.Path, 200))
	case entry.Link != "":
		return File{}, fmt.Errorf("%q is a link to %q, and links are not followed", name, entry.Link)
	case entry.Size() > maxTextFileBytes:
		return File{}, tooLargeToRead(name, maxTextFileBytes)
	}
	content, err := reader.Bytes(entry)
	switch {
	case err != nil:
		return File{}, job.AsError(err, job.StoreError)
	case diff.IsText(content):
		return File{Path: name, Page: new(wanted.of(string(content)))}, nil
	case len(content) > maxBinaryFileBytes:
		return File{}, tooLargeToRead(name, maxBinaryFileBytes)
	}
	return File{Path: name, Binary: content}, nil
}

// storedFiles returns the conversation's workspace, if what is stored of it is up to date.
func (f *Files) storedFiles(ctx context.Context, conn Connection, args api.ReadFile) (job.Chain, error) {
	conversation, err := f.conversations.find(ctx, conn, args.ConversationRef, args.OtherCaller)
	switch {
	case err != nil:
		return job.Chain{}, err
	case conversation.Workspace.Directory != "":
		return job.Chain{}, fmt.Errorf("this conversation works in %s, which is not stored: read the file there",
			conversation.Workspace.Directory)
	case conversation.Checkpoint.Unsaved:
		return job.Chain{}, job.Errorf(job.StoreError,
			"the last turn could not be saved, so the stored files are out of date: read_job has its diff")
	}
	return conversation.Checkpoint.Files, nil
}

func tooLargeToRead(name string, limit int) error {
	return fmt.Errorf("%q has more than %d MiB: get it with `agentshim sessions export`", name, limit>>20)
}

// listFolder returns one name on each line, sorted. A folder's name ends with a slash, and an awkward name is quoted.
func listFolder(manifest snapshot.Manifest, folder string) string {
	var lines []string
	for name, entry := range manifest {
		if path.Dir(name) != folder {
			continue
		}
		line := path.Base(name)
		if entry.Mode.IsDir() {
			line += "/"
		}
		if strings.ContainsAny(line, "\n\"") || !utf8.ValidString(line) {
			line = strconv.Quote(line)
		}
		lines = append(lines, line+"\n")
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// Export finds a conversation to export. Nothing is read of its files until Archive.Write is called.
func (f *Files) Export(ctx context.Context, conn Connection, args api.Export) (*Archive, error) {
	conversation, err := f.conversations.find(ctx, conn, args.ConversationRef, args.OtherCaller)
	if err != nil {
		return nil, err
	}
	return &Archive{blobs: f.blobs, checkpoint: conversation.Checkpoint}, nil
}

// Archive is a conversation's stored workspace and transcript.
type Archive struct {
	blobs      blob.Store
	checkpoint job.Checkpoint
}

// Write streams the archive as a tar file in gzip. After an error, what was written is incomplete.
func (a *Archive) Write(ctx context.Context, out io.Writer) error {
	compressed, err := gzip.NewWriterLevel(out, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressed)
	if err := snapshot.WriteTar(ctx, a.blobs, a.checkpoint.Files, "workspace/", archive); err != nil {
		return err
	}
	if err := snapshot.WriteTar(ctx, a.blobs, a.checkpoint.Transcript, "transcript/", archive); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return compressed.Close()
}
