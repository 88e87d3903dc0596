package archive

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// UploadBytes is the memory that an upload takes: a builder, the decompressor, and the largest header that package tar reads.
const UploadBytes = snapshot.BuildBytes + 4*api.ImportWindowBytes

const (
	maxDescriptionBytes = 64 << 10
	// headerAllowance is what an upload may have beside its files' contents: tar's headers and padding, for a million files.
	headerAllowance = 2 << 30
)

// ErrBadUpload is wrapped by every error that the upload itself is to blame for, and not the store.
var ErrBadUpload = errors.New("the upload was refused, and nothing was imported")

// Upload reads the archive of an import as it arrives, and trusts nothing in it. It must be closed.
type Upload struct {
	// Import is the archive's description of itself.
	Import api.Import

	decompressor *zstd.Decoder
	// plain gives the tar file, and remembers why it could not.
	plain   *boundedReader
	entries *tar.Reader
	// header is that of the next entry to store, or nil at the end.
	header *tar.Header
	// room is how many bytes the files may still hold, of maxBytes.
	room, maxBytes int64
}

// OpenUpload reads an archive's description. Its files may hold maxBytes together.
func OpenUpload(body io.Reader, maxBytes int64) (*Upload, error) {
	decompressor, err := zstd.NewReader(&boundedReader{source: body, left: maxBytes + headerAllowance},
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(api.ImportWindowBytes), zstd.WithDecoderLowmem(true))
	if err != nil {
		return nil, err
	}
	u := &Upload{decompressor: decompressor, room: maxBytes, maxBytes: maxBytes}
	u.plain = &boundedReader{source: decompressor, left: maxBytes + headerAllowance}
	u.entries = tar.NewReader(u.plain)
	if err := u.readDescription(); err != nil {
		u.Close()
		return nil, fmt.Errorf("%w: %w", ErrBadUpload, err)
	}
	return u, nil
}

// Close frees the decompressor.
func (u *Upload) Close() { u.decompressor.Close() }

func (u *Upload) readDescription() error {
	if err := u.next(); err != nil {
		return err
	}
	if u.header == nil || u.header.Name != api.ArchiveImport || u.header.Size > maxDescriptionBytes {
		return fmt.Errorf("the archive must begin with %s, of at most %d KiB", api.ArchiveImport, maxDescriptionBytes>>10)
	}
	if err := json.NewDecoder(u.entries).Decode(&u.Import); err != nil {
		return fmt.Errorf("%s: %w", api.ArchiveImport, err)
	}
	return u.next()
}

func (u *Upload) next() (err error) {
	u.header, err = u.entries.Next()
	if errors.Is(err, io.EOF) {
		// Only the end of the zstd stream, with its checksum, shows that the archive is whole.
		_, err = io.Copy(io.Discard, u.plain)
	}
	return err
}

// Owners name the owners of the blobs that an upload is stored in.
type Owners struct{ Transcript, Files string }

// Store reads the rest of the archive, and returns the chains of its transcript and its workspace.
// After an error, the blobs that it has written stay until their owners are deleted.
func (u *Upload) Store(ctx context.Context, blobs blob.Store, owners Owners) (chains job.Chains, err error) {
	chains.Transcript, err = u.storeFolder(api.ArchiveTranscript, snapshot.NewBuilder(ctx, blobs, owners.Transcript), checkTranscriptFile)
	if err != nil {
		return job.Chains{}, err
	}
	hasSubfolder := u.Import.Subfolder == ""
	findSubfolder := func(file snapshot.File) error {
		hasSubfolder = hasSubfolder || file.Path == u.Import.Subfolder && file.Mode.IsDir()
		return nil
	}
	chains.Files, err = u.storeFolder(api.ArchiveWorkspace, snapshot.NewBuilder(ctx, blobs, owners.Files), findSubfolder)
	switch {
	case err != nil:
		return job.Chains{}, err
	case u.header != nil:
		err = fmt.Errorf("%.200q lies in neither %s/ nor, after that, %s/", u.header.Name, api.ArchiveTranscript, api.ArchiveWorkspace)
	case chains.Transcript.Bytes == 0:
		err = errors.New("the archive has no transcript")
	case !hasSubfolder:
		err = fmt.Errorf("the workspace has no folder %.200q", u.Import.Subfolder)
	case u.Import.Directory != "" && chains.Files.Head != nil:
		err = errors.New("a conversation in a folder of yours takes no files")
	default:
		return chains, nil
	}
	return job.Chains{}, fmt.Errorf("%w: %w", ErrBadUpload, err)
}

func checkTranscriptFile(file snapshot.File) error {
	if file.Mode.Type() == fs.ModeSymlink {
		return fmt.Errorf("the transcript's %.200q is a link", file.Path)
	}
	return nil
}

// storeFolder stores the entries that come next, for as long as they lie in that folder at the archive's top.
func (u *Upload) storeFolder(top string, builder *snapshot.Builder, check func(snapshot.File) error) (job.Chain, error) {
	for u.header != nil && strings.HasPrefix(u.header.Name, top+"/") {
		file, err := u.fileIn(top)
		if err == nil {
			err = check(file)
		}
		if err != nil {
			return job.Chain{}, fmt.Errorf("%w: %w", ErrBadUpload, err)
		}
		if err := builder.Add(file, u.entries, u.header.Size); err != nil {
			return job.Chain{}, u.blame(err)
		}
		if err := u.next(); err != nil {
			return job.Chain{}, fmt.Errorf("%w: %w", ErrBadUpload, err)
		}
	}
	chain, err := builder.Finish()
	if err != nil {
		return job.Chain{}, u.blame(err)
	}
	return chain, nil
}

// fileIn describes the next entry, and counts it against the limit.
func (u *Upload) fileIn(top string) (snapshot.File, error) {
	header := u.header
	file := snapshot.File{
		Path:    strings.TrimSuffix(strings.TrimPrefix(header.Name, top+"/"), "/"),
		Mode:    fs.FileMode(header.Mode).Perm(),
		ModTime: header.ModTime.UnixNano(),
		Link:    header.Linkname,
	}
	switch header.Typeflag {
	case tar.TypeReg:
	case tar.TypeDir:
		file.Mode |= fs.ModeDir
	case tar.TypeSymlink:
		file.Mode |= fs.ModeSymlink
	default:
		return file, fmt.Errorf("%.200q is neither a file, a folder nor a symbolic link", header.Name)
	}
	if header.Size < 0 || header.Size > u.room {
		return file, fmt.Errorf("its files hold more than %d MiB (SHIM_MAX_WORKSPACE_MB)", u.maxBytes>>20)
	}
	u.room -= header.Size
	return file, nil
}

// blame tells a builder's failure that the upload has caused from one of the store.
func (u *Upload) blame(err error) error {
	isCutShort := errors.Is(err, io.ErrUnexpectedEOF) && u.plain.isAtEnd
	if u.plain.failed || isCutShort || errors.Is(err, snapshot.ErrBadTree) || errors.Is(err, tar.ErrHeader) {
		return fmt.Errorf("%w: %w", ErrBadUpload, err)
	}
	return job.AsError(err, job.StoreError)
}

var errEndless = errors.New("it is far longer than its files can be")

// boundedReader fails past a limit, where io.LimitReader would seem to end.
type boundedReader struct {
	source io.Reader
	left   int64

	failed, isAtEnd bool
}

func (r *boundedReader) Read(into []byte) (int, error) {
	size, err := r.source.Read(into)
	r.left -= int64(size)
	if r.left < 0 {
		err = errEndless
	}
	r.isAtEnd = errors.Is(err, io.EOF)
	r.failed = err != nil && !r.isAtEnd
	return size, err
}
