package snapshot

import (
	"context"
	"io"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// Manifest holds all the files of a stored tree, by their path.
type Manifest map[string]*File

// Reader reads the files of a Manifest.
type Reader struct{}

// Load reads the indexes of a chain. Unlike with Find, List and Walk, its memory follows the tree.
func Load(ctx context.Context, blobs blob.Store, chain job.Chain) (Manifest, Reader, error) {
	all := Manifest{}
	err := Walk(ctx, blobs, Layers{Chain: chain}, func(file *File) error {
		all[file.Path] = file
		return nil
	})
	return all, Reader{}, err
}

// InStoredOrder returns the paths, a folder before those in it.
func (m Manifest) InStoredOrder() []string { return sortedPaths(m) }

// Write writes the content of a regular file to out.
func (Reader) Write(out io.Writer, file *File) error {
	content := file.Open()
	defer content.Close()
	_, err := io.Copy(out, content)
	return err
}

// Bytes returns the content of a regular file.
func (Reader) Bytes(file *File) ([]byte, error) {
	content := file.Open()
	defer content.Close()
	return io.ReadAll(content)
}
