package gatewaytest

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/agentshim/agentshim/pkg/api"
)

// SessionID is a valid ID for an imported session.
const SessionID = "64ed4e9b-f049-4cdf-8db5-bc15f3095141"

// ImportTar returns the tar file of an import. An entry is "NAME/" for a folder, "NAME->TARGET" for a link, or "NAME=CONTENT".
func ImportTar(t testing.TB, description api.Import, entries ...string) []byte {
	t.Helper()
	encoded, err := json.Marshal(description)
	must(t, err)
	var plain bytes.Buffer
	archive := tar.NewWriter(&plain)
	for _, entry := range append([]string{api.ArchiveImport + "=" + string(encoded)}, entries...) {
		name, content, isFile := strings.Cut(entry, "=")
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(content)), Mode: 0o755}
		if link, target, isLink := strings.Cut(entry, "->"); !isFile && isLink {
			header = &tar.Header{Typeflag: tar.TypeSymlink, Name: link, Linkname: target}
		} else if !isFile {
			header.Typeflag = tar.TypeDir
		}
		must(t, archive.WriteHeader(header))
		_, err := archive.Write([]byte(content))
		must(t, err)
	}
	must(t, archive.Close())
	return plain.Bytes()
}

// Compress returns a tar file as an import posts it.
func Compress(t testing.TB, plain []byte) []byte {
	t.Helper()
	encoder, err := zstd.NewWriter(nil,
		zstd.WithWindowSize(api.ImportWindowBytes), zstd.WithEncoderConcurrency(1), zstd.WithSingleSegment(false))
	must(t, err)
	return encoder.EncodeAll(plain, nil)
}
