package runner

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestThePathsInToolsMessagesAreFound(t *testing.T) {
	for line, want := range map[string]string{
		"touch: cannot touch '/a/my file': Read-only file system":            "/a/my file",
		"mkdir: cannot create directory ‘/a/b’: Read-only file system":       "/a/b",
		"bash: line 1: ../up: Read-only file system":                         "/work/up",
		"go: open /a/b.lock: read-only file system":                          "/a/b.lock",
		"Error: EROFS: read-only file system, mkdir '/a/b'":                  "/a/b",
		"java.io.FileNotFoundException: /a/b (Read-only file system)":        "/a/b",
		"error: could not write config file .git/config: Device or resource": "/work/sub/.git/config",
	} {
		if got := pathsIn(line, "/work/sub"); !slices.Contains(got, want) {
			t.Errorf("%q names %q, want %q among them", line, got, want)
		}
	}
}

func TestOnlyAbsolutePathsAreFoundInJSON(t *testing.T) {
	line := `{"error":{"message":"Read-only file system (os error 30)","path":"/a/b"}}`
	if got := pathsIn(line, "/"); !slices.Equal(got, []string{"/a/b"}) {
		t.Errorf("the paths are %q", got)
	}
}

func FuzzOutputGivesOnlyBoundedLinesAndAbsolutePaths(f *testing.F) {
	f.Add([]byte("a: 'b': Read-only file system\npartial EACCES"), 3)
	f.Fuzz(func(t *testing.T, output []byte, cut int) {
		watcher := lineWatcher{onLine: func(line string) {
			isRelative := func(path string) bool { return !filepath.IsAbs(path) }
			if len(line) > maxLineBytes || slices.ContainsFunc(pathsIn(line, "/"), isRelative) {
				t.Errorf("the line %q gave %q", line, pathsIn(line, "/"))
			}
		}}
		cut = min(max(cut, 0), len(output))
		watcher.add(output[:cut])
		watcher.add(output[cut:])
		watcher.endLine()
	})
}
