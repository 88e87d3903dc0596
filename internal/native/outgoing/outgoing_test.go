package outgoing

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

type files = map[string]string

// checkout is a clone of the user's, whose remote has a few commits.
type checkout struct {
	t *testing.T
	// home has the user's git config.
	dir, home, pushed string
}

func newCheckout(t *testing.T) *checkout {
	t.Parallel()
	remote := t.TempDir()
	c := &checkout{t: t, dir: config.RealPath(t.TempDir()), home: t.TempDir()}
	for i := range 4 {
		c.pushed = testenv.Commit(t, remote, files{"a": strconv.Itoa(i), ".gitignore": "*.log\n", "src/b": "b"})
	}
	c.git("clone", "-q", remote, ".")
	return c
}

func (c *checkout) git(args ...string) string { return testenv.Git(c.t, c.dir, args...) }

func (c *checkout) write(changes files) {
	for name, content := range changes {
		testenv.Write(c.t, filepath.Join(c.dir, name), content)
	}
}

func (c *checkout) folder() Folder {
	plain := gitcmd.New(&config.Settings{Env: map[string]string{"PATH": os.Getenv("PATH")}})
	folder := Folder{Top: c.dir, PlainGit: plain, Scratch: c.t.TempDir(), History: 1, LeaveOut: []string{"node_modules"}}
	folder.UsersGit = plain.WithGlobalConfig(map[string]string{"HOME": c.home, "GIT_CONFIG_NOSYSTEM": "1"})
	top, err := FindTop(c.t.Context(), folder.UsersGit, c.dir)
	testenv.Must(c.t, err)
	if top != "" {
		start, err := FindStart(c.t.Context(), folder.UsersGit, top)
		testenv.Must(c.t, err)
		folder.Start = &start
	}
	return folder
}

// arrival is an archive's workspace, unpacked.
type arrival struct {
	*checkout
	// contents has each file and link outside a .git, and plain is the whole tar file.
	contents files
	plain    string
	ignored  []string
}

func send(t *testing.T, folder Folder) arrival {
	t.Helper()
	collected, err := folder.Collect(t.Context())
	testenv.Must(t, err)
	var archive bytes.Buffer
	testenv.Must(t, Archive{Workspace: collected.Files}.Write(t.Context(), &archive, 1<<20))
	decoder, err := zstd.NewReader(nil)
	testenv.Must(t, err)
	defer decoder.Close()
	plain, err := decoder.DecodeAll(archive.Bytes(), nil)
	testenv.Must(t, err)

	got := arrival{checkout: &checkout{t: t, dir: t.TempDir()}, contents: files{}, plain: string(plain), ignored: collected.Ignored}
	entries := tar.NewReader(bytes.NewReader(plain))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return got
		}
		testenv.Must(t, err)
		name, isWorkspace := strings.CutPrefix(header.Name, api.ArchiveWorkspace+"/")
		content, _ := io.ReadAll(entries)
		switch {
		case !isWorkspace:
		case header.Typeflag == tar.TypeDir:
			testenv.Must(t, os.Mkdir(filepath.Join(got.dir, name), fs.ModePerm))
		case strings.Contains(name, ".git/"):
			got.write(files{name: string(content)})
		default:
			got.write(files{name: string(content)})
			got.contents[name] = string(content) + header.Linkname
		}
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		t.Errorf("-want +got:\n%s", difference)
	}
}

func TestARepositoryArrivesWithItsBranchItsIndexAndItsUnpushedCommits(t *testing.T) {
	main := newCheckout(t)
	c := &checkout{t: t, dir: config.RealPath(t.TempDir()), home: main.home}
	main.git("worktree", "add", "-q", "--track", "-b", "feature", c.dir, "origin/main")
	c.write(files{"own": "1"})
	c.git("add", "own")
	c.git("commit", "-qm", "unpushed")
	c.write(files{"staged": "first", "a": "edited"})
	c.git("add", "staged")
	c.write(files{"staged": "second", "untracked": "1", "debug.log": "1"})
	testenv.Must(t, os.Remove(filepath.Join(c.dir, "src/b")))
	before := list(t, main.dir)

	folder := c.folder()
	equal(t, folder.Start.Commit, main.pushed)
	equal(t, folder.Start.Ref, "main")
	got := send(t, folder)
	equal(t, got.git("status", "--short", "--branch"), "## feature...origin/main [ahead 1]\n M a\n D src/b\nAM staged\n?? untracked")
	equal(t, got.git("show", ":staged"), "first")
	equal(t, got.git("log", "--format=%H"), c.git("log", "--format=%H", "-3"))
	equal(t, got.git("fsck", "--no-dangling"), "")
	equal(t, got.ignored, []string{"debug.log"})
	equal(t, list(t, main.dir), before)
}

// list returns the paths in a folder.
func list(t *testing.T, dir string) (paths []string) {
	testenv.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		paths = append(paths, name)
		return err
	}))
	return paths
}

func TestNoSecretLeavesUnlessItIsNamed(t *testing.T) {
	c := newCheckout(t)
	library := t.TempDir()
	testenv.Commit(t, library, files{"lib.go": "lib", ".gitignore": "*.key"})
	c.git("submodule", "add", "-q", library, "lib")
	testenv.Commit(t, c.dir+"/nested", files{"n": "n"})
	for _, dir := range []string{".", "lib", "nested"} {
		c.git("-C", dir, "config", "remote.origin.url", "https://ann:s3cret@example.com/app.git")
		c.git("-C", dir, "config", "http.extraHeader", "Authorization: s3cret")
	}
	testenv.Write(t, c.home+"/.gitconfig", "[url \"https://s3cret@example.org/\"]\ninsteadOf = https://ann:s3cret@example.com/")
	testenv.Write(t, c.home+"/.config/git/ignore", ".env*")
	testenv.Write(t, c.home+"/b", "s3cret")
	c.git("update-index", "--skip-worktree", "a")
	c.write(files{
		"a": "s3cret", ".env": "s3cret", "lib/x.key": "s3cret", ".git/hooks/pre-push": "s3cret", ".git/FETCH_HEAD": "s3cret",
		".env [test]": "named", "lib/named.key": "named",
	})
	testenv.Must(t, errors.Join(os.RemoveAll(c.dir+"/src"), os.Symlink(c.home, c.dir+"/src")))

	folder := c.folder()
	folder.Include = []string{".env [test]", "lib/named.key", ".git/config"}
	equal(t, folder.Start.URL, "https://example.org/app.git")
	got := send(t, folder)
	if at := strings.Index(got.plain, "s3cret"); at >= 0 {
		t.Errorf("the archive has a secret: %q", got.plain[max(0, at-600):at+20])
	}
	delete(got.contents, ".gitmodules")
	equal(t, got.contents, files{
		"a": "3", ".gitignore": "*.log\n", "src": c.home, ".env [test]": "named", "nested/n": "n",
		"lib/lib.go": "lib", "lib/.gitignore": "*.key", "lib/named.key": "named",
	})
	equal(t, got.git("status", "--short"), "A  .gitmodules\nA  lib\n D src/b\n?? nested/\n?? src")
}

func TestASparseCheckoutArrivesWhole(t *testing.T) {
	c := newCheckout(t)
	c.git("sparse-checkout", "set", "elsewhere")
	equal(t, send(t, c.folder()).contents["src/b"], "b")
}

func TestHistoryThatNoRemoteHasIsCutOnlyIfThereIsNoRemote(t *testing.T) {
	c := newCheckout(t)
	c.git("remote", "remove", "origin")
	equal(t, send(t, c.folder()).git("rev-list", "--count", "HEAD"), "2")
	c.git("remote", "add", "empty", "git@example.com:team/app.git")
	c.git("switch", "-q", "--detach")
	equal(t, send(t, c.folder()).git("rev-list", "--count", "HEAD"), "4")
}

func TestAFolderOutsideGitLeavesOutWhatIsUsuallyIgnored(t *testing.T) {
	t.Parallel()
	c := &checkout{t: t, dir: t.TempDir(), home: t.TempDir()}
	c.write(files{"a": "1", ".gitignore": "out", "out/x": "1", "node_modules/y": "1", ".env": "1"})
	got := send(t, c.folder())
	equal(t, got.contents, files{"a": "1", ".gitignore": "out"})
	equal(t, got.ignored, []string{".env", "node_modules/", "out/"})

	c.git("init", "-q")
	c.git("add", "a")
	equal(t, send(t, c.folder()).git("status", "--short", "a"), "A  a")
}

func TestWhatCannotBeSentIsRefusedWithItsCause(t *testing.T) {
	c := newCheckout(t)
	c.write(files{"data/big": strings.Repeat("0", 2<<20)})
	collected, err := c.folder().Collect(t.Context())
	testenv.Must(t, err)
	err = Archive{Workspace: collected.Files}.Write(t.Context(), io.Discard, 1<<20)
	if err == nil || !strings.Contains(err.Error(), `"data" (2 MiB)`) {
		t.Errorf("the error is %v, want the largest path", err)
	}
	c.write(files{".git/MERGE_HEAD": c.pushed})
	if _, err := c.folder().Collect(t.Context()); err == nil || !strings.Contains(err.Error(), "unfinished") {
		t.Errorf("the error is %v, want an unfinished merge", err)
	}
}

func TestShallowAndPartialClonesArriveSound(t *testing.T) {
	main := newCheckout(t)
	main.git("config", "uploadpack.allowFilter", "true")
	for _, option := range []string{"--depth=1", "--filter=blob:none"} {
		c := &checkout{t: t, dir: config.RealPath(t.TempDir()), home: main.home}
		c.git("clone", "-q", option, "file://"+main.dir, ".")
		testenv.Commit(t, c.dir, files{"a": "unpushed"})
		got := send(t, c.folder())
		equal(t, got.git("fsck", "--no-dangling"), "")
		equal(t, got.git("show", "HEAD~:a"), "3")
	}
}
