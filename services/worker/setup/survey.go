package setup

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/disk"
)

// cacheDepth is the depth in HOME at which a cache falls into parts that can go missing alone, such as .cache/pip/selfcheck.
const cacheDepth = 3

// survey is what decides how an output is sealed.
type survey struct {
	portable bool
	// bytes is about how much the seal will hold.
	bytes int64
	// leaveOut are the paths in HOME that name the target's directory.
	leaveOut []string
}

// surveyOutput reads all that a command has made, to look for the name of its own directory.
func surveyOutput(ctx context.Context, target Target, output Output) (survey, error) {
	s := survey{portable: !output.ChangedGit}
	finder := nameFinder{name: []byte(target.Name), reader: bufio.NewReaderSize(nil, 256<<10)}
	err := walk(ctx, target.Home, func(dir *os.Root, name string, info fs.FileInfo) error {
		s.bytes += info.Size()
		found, err := finder.isIn(dir, info)
		switch {
		case found && path.Ext(name) == ".log": // npm writes one at each run.
			s.leaveOut = append(s.leaveOut, name)
		case found:
			parts := strings.Split(name, "/")
			s.leaveOut = append(s.leaveOut, path.Join(parts[:min(len(parts), cacheDepth)]...))
			s.portable = false
		}
		return err
	})
	s.leaveOut = slices.Compact(s.leaveOut)
	if err != nil || !s.portable {
		return s, err
	}
	size, portable, err := surveyWork(ctx, target.Work, output, finder)
	s.portable = portable
	if portable {
		s.bytes += size
	}
	return s, err
}

func surveyWork(ctx context.Context, work string, output Output, finder nameFinder) (size int64, portable bool, err error) {
	touches := output.touches()
	err = walk(ctx, work, func(dir *os.Root, name string, info fs.FileInfo) error {
		if !touches(name) {
			return nil
		}
		size += info.Size()
		found, err := finder.isIn(dir, info)
		// A copy of a folder whose mode was changed would bring this commit's files along.
		if found || info.IsDir() && slices.Contains(output.Edited, name) {
			return fs.SkipAll
		}
		return err
	})
	if errors.Is(err, fs.SkipAll) {
		return 0, false, nil
	}
	return size, true, err
}

// nameFinder looks for a word in files of any size.
type nameFinder struct {
	name   []byte
	reader *bufio.Reader
}

// isIn reports whether an entry of dir has the word in its own name, its content or its link's target.
func (f nameFinder) isIn(dir *os.Root, info fs.FileInfo) (found bool, err error) {
	switch {
	case strings.Contains(info.Name(), string(f.name)):
		return true, nil
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := dir.Readlink(info.Name())
		return strings.Contains(target, string(f.name)), err
	case !info.Mode().IsRegular():
		return false, nil
	}
	err = disk.WithAccess(dir, info.Name(), info.Mode(), 0o400, func() error {
		file, err := dir.Open(info.Name())
		if err != nil {
			return err
		}
		defer file.Close()
		found, err = f.isInStream(file)
		return err
	})
	return found, err
}

func (f nameFinder) isInStream(stream io.Reader) (bool, error) {
	f.reader.Reset(stream)
	for {
		window, err := f.reader.Peek(f.reader.Size())
		switch {
		case bytes.Contains(window, f.name):
			return true, nil
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		}
		// The word may begin in this window and end in the next.
		if _, err := f.reader.Discard(len(window) - len(f.name)); err != nil {
			return false, err
		}
	}
}
