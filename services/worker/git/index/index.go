// Package index makes the index of a fresh checkout quick to use.
//
// Git compares times by the second. So it cannot trust an entry whose file is as new as the index, and reads that
// file again in every command until the index is rewritten ("racy git"). A quick checkout leaves nearly all entries so.
package index

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// These are the offsets in an entry of version 2, as gitformat-index(5) gives them. Each time is two numbers.
const (
	changeTimeAt = 0
	modTimeAt    = 8
	sizeAt       = 36
	hashAt       = 40
	flagsBytes   = 2
	headerBytes  = 12
)

var errFormat = errors.New("the index is not one of version 2")

// Backdate makes a work tree's files older than its index, and records that there. Any later edit then changes a
// file's time. Nothing may have touched the files since git wrote them.
func Backdate(work string, isSHA256 bool) error {
	file := filepath.Join(work, ".git", "index")
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	checksum := sha1.New()
	if isSHA256 {
		checksum = sha256.New()
	}
	entries, err := parse(content, checksum.Size())
	if err != nil {
		return err
	}
	past := time.Now().Add(-3 * time.Second).Truncate(2 * time.Second) // Some file systems round to two seconds.
	for _, entry := range entries {
		if err := entry.backdate(filepath.Join(work, entry.path), past); err != nil {
			return err
		}
	}
	body := content[:len(content)-checksum.Size()]
	checksum.Write(body)
	return os.WriteFile(file, checksum.Sum(body), 0o644)
}

// entry is a file's part of the index. Writing to stat changes the index's content.
type entry struct {
	path string
	stat []byte
}

func parse(content []byte, hashBytes int) ([]entry, error) {
	if len(content) < headerBytes+hashBytes || !bytes.HasPrefix(content, []byte("DIRC\x00\x00\x00\x02")) {
		return nil, errFormat
	}
	var entries []entry
	rest := content[headerBytes : len(content)-hashBytes]
	pathAt := hashAt + hashBytes + flagsBytes
	for range binary.BigEndian.Uint32(content[8:]) {
		pathBytes := bytes.IndexByte(rest[min(pathAt, len(rest)):], 0)
		length := (pathAt + pathBytes + 8) &^ 7 // One to eight NULs follow the path.
		if pathBytes < 0 || length > len(rest) {
			return nil, errFormat
		}
		entries = append(entries, entry{path: string(rest[pathAt : pathAt+pathBytes]), stat: rest[:hashAt]})
		rest = rest[length:]
	}
	return entries, nil
}

// backdate leaves alone whatever is not the regular file that the entry describes.
func (e entry) backdate(file string, to time.Time) error {
	info, err := os.Lstat(file)
	if err != nil || !e.describes(info) {
		return nil
	}
	if err := os.Chtimes(file, time.Time{}, to); err != nil {
		return err
	}
	if info, err = os.Lstat(file); err != nil {
		return err
	}
	_, changeTime := disk.Identity(info)
	e.putTime(changeTimeAt, time.Unix(0, changeTime))
	e.putTime(modTimeAt, info.ModTime())
	return nil
}

func (e entry) describes(info fs.FileInfo) bool {
	return info.Mode().IsRegular() &&
		binary.BigEndian.Uint32(e.stat[modTimeAt:]) == uint32(info.ModTime().Unix()) &&
		binary.BigEndian.Uint32(e.stat[sizeAt:]) == uint32(info.Size())
}

func (e entry) putTime(offset int, t time.Time) {
	binary.BigEndian.PutUint32(e.stat[offset:], uint32(t.Unix()))
	binary.BigEndian.PutUint32(e.stat[offset+4:], uint32(t.Nanosecond()))
}
