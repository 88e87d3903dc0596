// Package pack stores a file tree on the bus as a chain of immutable packs, and brings it back.
//
// A pack is an index and the file contents that it adds. The index is gob inside zstd; it names
// the pack before it by hash, and lists what changed since. Each content is its own zstd frame
// with its own hash, so one file can be read without the rest.
package pack

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// index and entry are a file format: gob matches their fields by name.
type index struct {
	Format  int
	Parent  *job.Blob
	Entries []entry
	// The contents lie in Inline when they are small, which makes the pack a single write.
	Inline []byte
	Data   *job.Blob
}

type entry struct {
	// Path is relative and uses slashes. It is bytes, not always UTF-8.
	Path    string
	Deleted bool
	Mode    fs.FileMode
	ModTime int64 // Unix nanoseconds
	Link    string
	// Appends says that Content continues the file instead of replacing it.
	Appends bool
	Content extent
}

// extent is a run of a file's bytes, and where its frame lies in the pack's contents.
type extent struct {
	Size           int64
	SHA256         [sha256.Size]byte
	Offset, Length int64
}

// Manifest is a stored tree, by path.
type Manifest map[string]*File

// File is a file, folder or link in a Manifest.
type File struct {
	Mode    fs.FileMode
	ModTime int64
	Link    string
	parts   []part
}

type part struct {
	extent
	// contents is nil in a Manifest that was not loaded from the bus.
	contents io.ReaderAt
	// pack counts from the start of the chain.
	pack int
}

// Size is the length of a regular file.
func (f *File) Size() (size int64) {
	for _, p := range f.parts {
		size += p.Size
	}
	return size
}

func (m Manifest) apply(entries []entry, contents io.ReaderAt, pack int) {
	for _, e := range entries {
		if e.Deleted {
			delete(m, e.Path)
			continue
		}
		file := &File{Mode: e.Mode, ModTime: e.ModTime, Link: e.Link}
		if before := m[e.Path]; e.Appends && before != nil {
			file.parts = before.parts
		}
		if e.Content.Size > 0 {
			file.parts = append(slices.Clip(file.parts), part{extent: e.Content, contents: contents, pack: pack})
		}
		m[e.Path] = file
	}
}

// Load reads the indexes of a chain. Its files can be read, one at a time, while ctx lasts.
func Load(ctx context.Context, b *bus.Bus, chain job.Chain) (Manifest, error) {
	var newestFirst []*index
	for blob := chain.Head; blob != nil; blob = newestFirst[len(newestFirst)-1].Parent {
		stored, err := b.ReadBlob(ctx, blob)
		if err != nil {
			return nil, err
		}
		decoded, err := decodeIndex(stored)
		if err != nil {
			return nil, err
		}
		newestFirst = append(newestFirst, decoded)
	}
	manifest := Manifest{}
	for age, pack := range slices.Backward(newestFirst) {
		contents := io.ReaderAt(bytes.NewReader(pack.Inline))
		if pack.Data != nil {
			contents = b.OpenBlob(ctx, pack.Data)
		}
		manifest.apply(pack.Entries, contents, len(newestFirst)-age)
	}
	return manifest, nil
}

// WriteTo writes a regular file's bytes. If it fails, what it wrote must be thrown away.
func (f *File) WriteTo(out io.Writer) (int64, error) {
	decoder := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(decoder)
	for _, p := range f.parts {
		digest := sha256.New()
		err := decoder.Reset(io.NewSectionReader(p.contents, p.Offset, p.Length))
		if err == nil {
			_, err = decoder.WriteTo(io.MultiWriter(out, digest))
		}
		if _, local := errors.AsType[*fs.PathError](err); local || errors.Is(err, bus.ErrUnreachable) {
			return 0, err
		}
		if err != nil || [sha256.Size]byte(digest.Sum(nil)) != p.SHA256 {
			return 0, bus.ErrDamaged
		}
	}
	return f.Size(), nil
}

func encodeIndex(out io.Writer, pack *index) error {
	encoder := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(encoder)
	encoder.Reset(out)
	return errors.Join(gob.NewEncoder(encoder).Encode(pack), encoder.Close())
}

func decodeIndex(stored []byte) (*index, error) {
	decoder := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(decoder)
	plain, err := decoder.DecodeAll(stored, nil)
	var pack index
	if err != nil || gob.NewDecoder(bytes.NewReader(plain)).Decode(&pack) != nil {
		return nil, bus.ErrDamaged
	}
	if pack.Format > job.Format {
		return nil, fmt.Errorf("%w: a newer agentshim wrote this pack, so upgrade this one", bus.ErrUnreachable)
	}
	return &pack, nil
}

// The options are constants, so neither constructor can fail.
var (
	encoders = sync.Pool{New: func() any {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		return encoder
	}}
	decoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		return decoder
	}}
)
