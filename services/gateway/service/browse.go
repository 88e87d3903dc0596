package service

import (
	"context"
	"fmt"
	"net/url"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	// maxListedFiles bounds a folder's entries, and a list of changed files.
	maxListedFiles = 5000
	// listedFileBytes is what a plain entry of such a list takes in a reply.
	listedFileBytes = 1 << 10
)

// Open returns a stored file of any size and kind, with the memory to read it.
func (f *Files) Open(ctx context.Context, conn Connection, ref api.AnyConversation, path string) (*snapshot.File, error) {
	reader, err := f.reader(ctx, conn, ref, 0)
	if err != nil {
		return nil, err
	}
	file, name, err := reader.find(ctx, path)
	if err == nil && file == nil {
		return nil, fmt.Errorf("%q is a folder", name)
	}
	return file, err
}

// Folder lists a stored folder.
func (f *Files) Folder(ctx context.Context, conn Connection, ref api.AnyConversation, path string) (api.Folder, error) {
	reader, err := f.reader(ctx, conn, ref, maxListedFiles*listedFileBytes)
	if err != nil {
		return api.Folder{}, err
	}
	file, name, err := reader.find(ctx, path)
	if err != nil {
		return api.Folder{}, err
	}
	if file != nil {
		return api.Folder{}, fmt.Errorf("%q is no folder", name)
	}
	folder := api.Folder{Entries: []api.FolderEntry{}}
	err = snapshot.List(ctx, f.blobs, reader.layers, name, func(file *snapshot.File) error {
		switch {
		case reader.hides(file.Path):
		case len(folder.Entries) == maxListedFiles:
			folder.More++
		default:
			entry := api.FolderEntry{FileName: fileNameOf(file.Path), IsFolder: file.Mode.IsDir(), Size: file.Size(), Link: file.Link}
			folder.Entries = append(folder.Entries, entry)
		}
		return nil
	})
	if err != nil {
		return api.Folder{}, job.AsError(err, job.StoreError)
	}
	return folder, nil
}

// reader reserves the memory for reading a workspace, and for a reply of that size, until the call ends.
func (f *Files) reader(ctx context.Context, conn Connection, ref api.AnyConversation, replySize int64) (fileReader, error) {
	layers, err := f.layers(ctx, conn, ref)
	if err != nil {
		return fileReader{}, err
	}
	_, err = budget.Reserve(ctx, snapshot.ReadBytes+replySize)
	return fileReader{blobs: f.blobs, layers: layers}, err
}

func fileNameOf(path string) api.FileName {
	return api.FileName{Path: path, Query: url.QueryEscape(path)}
}
