package archive

import (
	"archive/tar"
	"bytes"
	"fmt"
	"strconv"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

const blockBytes = 512

// Package tar reads sparse files, but drops their PAX records when it writes. So it is given them under a prefix of the same length.
const (
	sparsePrefix    = "GNU.sparse."
	disguisedPrefix = "GNU_sparse."
)

// addSparse writes a file in GNU's PAX format 1.0, which GNU tar, bsdtar, Python and Go read. Its content is a map of its data,
// and then that data without the holes. A tool that does not know the format unpacks this under a name of its own.
func (w *tarWriter) addSparse(name string, file *snapshot.File) error {
	sparseMap, dataBytes := mapOf(file)
	header := headerOf("GNUSparseFile.0/data", file)
	header.Size = int64(len(sparseMap)) + dataBytes
	header.Format = tar.FormatPAX
	header.PAXRecords = map[string]string{
		disguisedPrefix + "major":    "1",
		disguisedPrefix + "minor":    "0",
		disguisedPrefix + "name":     name,
		disguisedPrefix + "realsize": strconv.FormatInt(file.Size(), 10),
	}
	var encoded bytes.Buffer
	if err := tar.NewWriter(&encoded).WriteHeader(header); err != nil {
		return err
	}
	start := undisguise(encoded.Bytes())

	if err := w.archive.Flush(); err != nil {
		return err
	}
	if _, err := w.out.Write(append(start, sparseMap...)); err != nil {
		return err
	}
	if err := w.copyAndClose(w.out, file.OpenData()); err != nil {
		return err
	}
	_, err := w.out.Write(paddingFor(dataBytes))
	return err
}

// undisguise restores the records' keys, which are sorted. It goes around the file's name, which may hold any text.
func undisguise(header []byte) []byte {
	const keysUpToName = 3
	header = bytes.Replace(header, []byte(disguisedPrefix), []byte(sparsePrefix), keysUpToName)
	copy(header[bytes.LastIndex(header, []byte(disguisedPrefix)):], sparsePrefix)
	return header
}

// mapOf returns the number of a file's runs of data, and the offset and length of each, on lines of their own.
func mapOf(file *snapshot.File) (sparseMap []byte, dataBytes int64) {
	// GNU tar takes the file's size from the end of the last run.
	runs := append(disk.Between(file.Holes, file.Size()), disk.Range{Offset: file.Size()})
	sparseMap = fmt.Appendln(nil, len(runs))
	for _, run := range runs {
		sparseMap = fmt.Appendf(sparseMap, "%d\n%d\n", run.Offset, run.Length)
		dataBytes += run.Length
	}
	return append(sparseMap, paddingFor(int64(len(sparseMap)))...), dataBytes
}

func paddingFor(size int64) []byte { return make([]byte, (blockBytes-size%blockBytes)%blockBytes) }
