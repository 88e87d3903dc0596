package snapshot

import (
	"archive/tar"
	"context"
	"io/fs"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// WriteTar adds a stored tree to an archive, with a prefix before each path.
func WriteTar(ctx context.Context, blobs blob.Store, chain job.Chain, prefix string, archive *tar.Writer) error {
	manifest, reader, err := Load(ctx, blobs, chain)
	if err != nil {
		return err
	}
	for _, name := range manifest.InStoredOrder() {
		file := manifest[name]
		if err := archive.WriteHeader(tarHeader(prefix+name, file)); err != nil {
			return err
		}
		if err := reader.Write(archive, file); err != nil {
			return err
		}
	}
	return nil
}

func tarHeader(name string, file *File) *tar.Header {
	header := &tar.Header{
		Typeflag: tar.TypeReg,
		Name:     name,
		Linkname: file.Link,
		Size:     file.Size(),
		Mode:     int64(file.Mode.Perm()),
		ModTime:  time.Unix(0, file.ModTime),
	}
	switch file.Mode.Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
	}
	if file.ModTime == 0 { // The time of a folder is not stored.
		header.ModTime = time.Now()
	}
	return header
}
