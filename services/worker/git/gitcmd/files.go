package gitcmd

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// This file is for the files of a repository that the worker reads or writes without git.

const (
	// SHA256Digits is the length of an object's name in a SHA-256 repository.
	SHA256Digits = 64
	// SmallBlobs is the filter of a partial clone. It keeps the files that log and blame read.
	SmallBlobs = "blob:limit=1m"
	// AlternatesFile is the path in a git folder that names the folders of objects which it borrows.
	AlternatesFile = "objects/info/alternates"
)

// AlternatesLine names a folder of objects by its absolute path and without quotes, since git-lfs reads no other form.
func AlternatesLine(objects string) string { return filepath.ToSlash(objects) + "\n" }

// ReplaceFile puts a new file in place, so that it never writes through a link.
func ReplaceFile(root *os.Root, name, content string) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	written := path.Join(path.Dir(name), job.NewToken())
	if err := root.WriteFile(written, []byte(content), 0o644); err != nil {
		return errors.Join(err, root.Remove(written))
	}
	return root.Rename(written, name)
}

// WriteIndex keeps the time of the index that is copied, since git trusts only the entries of older files.
func WriteIndex(file string, content []byte, modTime time.Time) error {
	return errors.Join(os.WriteFile(file, content, 0o600), os.Chtimes(file, time.Time{}, modTime))
}

// DescribeFiles gives another text whenever one of the files has changed.
func DescribeFiles(files []string) string {
	var description strings.Builder
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			inode, changeTime := disk.Identity(info)
			fmt.Fprintln(&description, file, info.Size(), info.ModTime().UnixNano(), inode, changeTime)
		}
	}
	return description.String()
}
