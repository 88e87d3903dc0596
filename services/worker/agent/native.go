package agent

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"
)

// Native is implemented by an Adapter whose conversations can move to the CLI that the user runs by hand, and back.
// A session is native if that CLI has it. The host is the user's machine, and each ID has passed IsSessionID.
type Native interface {
	Adapter

	// FindSession returns the native session with an ID. It is quick if there is none.
	FindSession(host Host, id string) (NativeSession, bool)

	// LatestSession returns the native session that was last used in a folder.
	LatestSession(host Host, dir string) (NativeSession, bool)

	// CopySession writes a native session to an empty folder, as the files of Description.TranscriptDir. It keeps the session's ID.
	CopySession(session NativeSession, to string) error

	// AddSession makes a native session for a folder from the files of a TranscriptDir, which hold the session with that ID.
	//
	// An agent may have written those files. So only what was said and done is taken, and no permission, folder or other state
	// that the CLI would restore. The session gets a new ID, and so can replace no other.
	AddSession(host Host, stored fs.FS, id, dir string) (NativeSession, error)

	// ResumeArgs returns the arguments with which the CLI goes on with a native session on a terminal.
	ResumeArgs(id string) []string
}

// NativeSession is a session of the user's own CLI.
type NativeSession struct {
	ID string
	// Dir is the folder in which it works.
	Dir string
	// Home is the folder in which the CLI keeps its sessions, and File is the session's file in that, with slashes.
	Home, File string
}

// ErrNoMessages means that a transcript holds nothing that the CLI could go on from.
var ErrNoMessages = errors.New("the transcript holds no message")

// IsSessionID reports whether an ID is a UUID as the CLIs write them. Such an ID is safe in a path, a pattern and a command line.
func IsSessionID(id string) bool {
	parsed, err := uuid.Parse(id)
	return err == nil && parsed.String() == id
}

// Modified returns when a session was last written.
func (s NativeSession) Modified() time.Time { return modified(os.DirFS(s.Home), s.File) }

func modified(files fs.FS, name string) time.Time {
	info, err := fs.Stat(files, name)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// GlobNewestFirst returns the files that match a pattern, beginning with the one that was written last.
func GlobNewestFirst(files fs.FS, pattern string) []string {
	names, _ := fs.Glob(files, pattern) // A bad pattern matches nothing.
	times := make(map[string]time.Time, len(names))
	for _, name := range names {
		times[name] = modified(files, name)
	}
	slices.Reverse(names) // Of two with one time, the later name wins, since a name may begin with a date.
	slices.SortStableFunc(names, func(a, b string) int { return times[b].Compare(times[a]) })
	return names
}

// CreatePrivate writes a new file that only the user can read, and the folders above it. It leaves no file if it fails.
func CreatePrivate(path string, write func(*bufio.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	if err := errors.Join(write(out), out.Flush(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// CopyPrivate is CreatePrivate for a file that holds all that content gives.
func CopyPrivate(path string, content io.Reader) error {
	return CreatePrivate(path, func(out *bufio.Writer) error {
		_, err := out.ReadFrom(content)
		return err
	})
}
