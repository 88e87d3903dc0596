// Package archive writes a conversation's export: its stored workspace and transcript, as a tar file in gzip.
// Each repository in it works by itself, and writing it takes no worker, no remote and no git.
// The package also reads the archive of an import, which has the same two folders.
package archive

import (
	"bufio"
	"context"
	"io"
	"path"

	"github.com/klauspost/compress/gzip"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// MemoryBytes is what an export takes: a walk, the compressor, and the names of hard links.
const MemoryBytes = snapshot.WalkBytes + 2<<20

// These are the names at the top of an archive.
const (
	workspaceDir  = api.ArchiveWorkspace
	transcriptDir = api.ArchiveTranscript
	noticeFile    = "NOTICE.txt"
)

// Archive is the export of one checkpoint.
type Archive struct {
	blobs        blob.Store
	checkpoint   job.Checkpoint
	repositories repositories
}

// Open looks through the workspace's index, and reads none of its large files yet.
func Open(ctx context.Context, blobs blob.Store, checkpoint job.Checkpoint) (*Archive, error) {
	a := &Archive{blobs: blobs, checkpoint: checkpoint}
	if len(checkpoint.Bases) == 0 && !checkpoint.Copied { // its repository, if any, has all its objects itself
		return a, nil
	}
	var err error
	a.repositories, err = findRepositories(ctx, blobs, a.workspace())
	return a, err
}

func (a *Archive) workspace() snapshot.Layers {
	return snapshot.Layers{Bases: a.checkpoint.Bases, Chain: a.checkpoint.Files}
}

// IsBehind reports whether the archive lacks turns, because they could not be saved.
func (a *Archive) IsBehind() bool { return a.checkpoint.Unsaved }

// Revision returns the revision of the checkpoint that the archive has.
func (a *Archive) Revision() string { return a.checkpoint.Revision }

// Write streams the archive. After an error, what was written lacks the ends of both tar and gzip, so no tool takes it for whole.
func (a *Archive) Write(ctx context.Context, out io.Writer) error {
	buffered := bufio.NewWriterSize(out, 32<<10) // the compressor writes a few hundred bytes at a time
	compressed, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return err
	}
	w := newTarWriter(compressed)
	if notice := a.notice(); notice != "" {
		if err := w.addText(noticeFile, notice); err != nil {
			return err
		}
	}
	if err := a.writeWorkspace(ctx, w); err != nil {
		return err
	}
	err = snapshot.Walk(ctx, a.blobs, snapshot.Layers{Chain: a.checkpoint.Transcript}, func(file *snapshot.File) error {
		return w.add(path.Join(transcriptDir, file.Path), file)
	})
	if err != nil {
		return err
	}
	if err := w.close(); err != nil {
		return err
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (a *Archive) writeWorkspace(ctx context.Context, w *tarWriter) error {
	err := snapshot.Walk(ctx, a.blobs, a.workspace(), func(file *snapshot.File) error {
		if name, ok := a.repositories.exportedPath(file); ok {
			return w.add(path.Join(workspaceDir, name), file)
		}
		return nil
	})
	if err != nil {
		return err
	}
	w.forgetLinks()
	for _, mount := range a.checkpoint.Bases {
		if err := a.writeObjects(ctx, w, mount); err != nil {
			return err
		}
	}
	return nil
}

// writeObjects gives a base's packs to each repository that borrows from it. Those after the first get hard links.
func (a *Archive) writeObjects(ctx context.Context, w *tarWriter, mount job.Mount) error {
	return snapshot.Walk(ctx, a.blobs, snapshot.Layers{Chain: mount.Base.Objects}, func(file *snapshot.File) error {
		origin, inGitDir := splitAtGitDir(path.Join(mount.Path, file.Path))
		if !file.Mode.IsRegular() || path.Dir(inGitDir) != packsDir {
			return nil
		}
		borrowers := a.repositories.borrowersOf(origin)
		if len(borrowers) == 0 {
			return nil
		}
		first := path.Join(workspaceDir, borrowers[0], inGitDir)
		if err := w.add(first, file); err != nil {
			return err
		}
		for _, other := range borrowers[1:] {
			if err := w.addHardLink(path.Join(workspaceDir, other, inGitDir), first, file); err != nil {
				return err
			}
		}
		return nil
	})
}
