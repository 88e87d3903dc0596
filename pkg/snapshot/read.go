package snapshot

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/packing"
)

// Reader reads stored files while its context lasts. It is not safe for concurrent use.
type Reader struct {
	ctx      context.Context
	blobs    blob.Store
	contents map[*source]io.ReaderAt
}

func newReader(ctx context.Context, blobs blob.Store) *Reader {
	return &Reader{ctx: ctx, blobs: blobs, contents: map[*source]io.ReaderAt{}}
}

func (r *Reader) readIndex(head *blob.Ref) (*index, error) {
	var pack index
	return &pack, packing.Read(r.ctx, r.blobs, head, &pack, &pack.Format, format)
}

// readChain returns a chain's indexes and their blobs, oldest first.
func (r *Reader) readChain(chain job.Chain) (packs []*index, heads []*blob.Ref, err error) {
	for head := chain.Head; head != nil; head = packs[len(packs)-1].Parent {
		pack, err := r.readIndex(head)
		if err != nil {
			return nil, nil, err
		}
		packs = append(packs, pack)
		heads = append(heads, head)
	}
	slices.Reverse(packs)
	slices.Reverse(heads)
	return packs, heads, nil
}

// Load reads the indexes of a chain.
func Load(ctx context.Context, blobs blob.Store, chain job.Chain) (Manifest, *Reader, error) {
	r := newReader(ctx, blobs)
	manifest := Manifest{}
	packs, heads, err := r.readChain(chain)
	for i, pack := range packs {
		from := &source{number: i + 1, head: heads[i], data: pack.Data}
		manifest.apply(pack.Entries, from)
		if pack.Data == nil {
			r.contents[from] = bytes.NewReader(pack.Inline)
		}
	}
	return manifest, r, err
}

func (r *Reader) open(from *source) (io.ReaderAt, error) {
	switch {
	case r.contents[from] != nil:
	case from.data != nil:
		r.contents[from] = r.blobs.Open(r.ctx, from.data)
	default:
		pack, err := r.readIndex(from.head)
		if err != nil {
			return nil, err
		}
		r.contents[from] = bytes.NewReader(pack.Inline)
	}
	return r.contents[from], nil
}

// Write writes out a regular file's bytes. If it fails, what it wrote must be thrown away.
func (r *Reader) Write(out io.Writer, f *File) error {
	for _, p := range f.parts {
		contents, err := r.open(p.source)
		if err != nil {
			return err
		}
		digest := sha256.New()
		err = packing.Expand(io.NewSectionReader(contents, p.Offset, p.Length), func(plain io.Reader) error {
			_, err := copyBuffered(io.MultiWriter(out, digest), plain)
			return err
		})
		if _, local := errors.AsType[*fs.PathError](err); local || errors.Is(err, blob.ErrUnreachable) {
			return err
		}
		if err != nil || [sha256.Size]byte(digest.Sum(nil)) != p.SHA256 {
			return blob.ErrDamaged
		}
	}
	return nil
}

// Bytes returns a regular file's bytes, or a link's target.
func (r *Reader) Bytes(f *File) ([]byte, error) {
	content := bytes.NewBuffer(append(make([]byte, 0, f.Size()), f.Link...))
	err := r.Write(content, f)
	return content.Bytes(), err
}

// InStoredOrder returns the paths so that each pack is read once, from its start to its end.
// Folders come before what is in them.
func (m Manifest) InStoredOrder() []string {
	lastPack := func(f *File) int {
		if len(f.parts) == 0 {
			return 0
		}
		return f.parts[len(f.parts)-1].source.number
	}
	return slices.SortedFunc(maps.Keys(m), func(a, b string) int { return cmp.Or(cmp.Compare(lastPack(m[a]), lastPack(m[b])), cmp.Compare(a, b)) })
}

// WriteTar adds a stored tree to an archive, with a prefix before each path.
func WriteTar(ctx context.Context, blobs blob.Store, chain job.Chain, prefix string, archive *tar.Writer) error {
	manifest, reader, err := Load(ctx, blobs, chain)
	if err != nil {
		return err
	}
	for _, at := range manifest.InStoredOrder() {
		file := manifest[at]
		header := &tar.Header{
			Name: prefix + at, Mode: int64(file.Mode.Perm()), Size: file.Size(), Linkname: file.Link, ModTime: time.Unix(0, cmp.Or(file.ModTime, time.Now().UnixNano())),
			Typeflag: map[fs.FileMode]byte{0: tar.TypeReg, fs.ModeDir: tar.TypeDir, fs.ModeSymlink: tar.TypeSymlink}[file.Mode.Type()],
		}
		if err := cmp.Or(archive.WriteHeader(header), reader.Write(archive, file)); err != nil {
			return err
		}
	}
	return nil
}
