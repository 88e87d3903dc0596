package incoming

import (
	"archive/tar"
	"bytes"
	"compress/zlib"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// files has contents by path. A content that begins with "->" is a link's target.
type files = map[string]string

const origin = "https://example.com/team/app.git"

// workspace is a conversation's, in which the test plays the agent.
type workspace struct {
	t         *testing.T
	dir, base string
}

func newWorkspace(t *testing.T, first files) *workspace {
	t.Parallel()
	w := &workspace{t: t, dir: t.TempDir()}
	w.write(first)
	w.base = testenv.Commit(t, w.dir, files{"README": "text"})
	return w
}

func (w *workspace) write(changes files) {
	for name, content := range changes {
		path := filepath.Join(w.dir, name)
		testenv.Must(w.t, os.RemoveAll(path))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			testenv.Must(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
			testenv.Must(w.t, os.Symlink(target, path))
		} else {
			testenv.Write(w.t, path, content)
		}
	}
}

func (w *workspace) git(args ...string) string { return testenv.Git(w.t, w.dir, args...) }

type received struct {
	Result
	t *testing.T
	// dir has the folders that Receive makes.
	dir string
}

func (w *workspace) receive() received {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	parent := w.t.TempDir()
	testenv.Must(w.t, os.Rename(w.dir, filepath.Join(parent, WorkspaceDir)))
	testenv.Must(w.t, out.AddFS(os.DirFS(parent)))
	// An export has the log of the stash without the folders above it.
	testenv.Must(w.t, out.WriteHeader(&tar.Header{Name: WorkspaceDir + "/.git/logs/without/folders", Mode: 0o644}))
	testenv.Must(w.t, out.Close())
	got := received{t: w.t, dir: w.t.TempDir()}
	options := Options{Git: plainGit(), Starts: []api.Start{{URL: origin, Commit: w.base}}, HooksPath: "tools/hooks"}
	var err error
	got.Result, err = Receive(w.t.Context(), &archive, got.dir, options)
	testenv.Must(w.t, err)
	return got
}

func plainGit() gitcmd.Runner {
	return gitcmd.New(&config.Settings{Env: map[string]string{"PATH": os.Getenv("PATH")}})
}

func (r received) git(dir string, args ...string) string {
	return testenv.Git(r.t, filepath.Join(r.dir, WorkspaceDir, dir), args...)
}

// list returns the files and links in a folder, without any .git.
func list(t *testing.T, dir string) files {
	found := files{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			target, _ := os.Readlink(filepath.Join(dir, name))
			found[name] = "->" + target
		case !entry.IsDir():
			content, err := os.ReadFile(filepath.Join(dir, name))
			testenv.Must(t, err)
			found[name] = string(content)
		}
		return nil
	})
	delete(found, "README")
	return found
}

func (r received) want(workspace, withheld files) {
	r.t.Helper()
	equal(r.t, list(r.t, filepath.Join(r.dir, WorkspaceDir)), workspace)
	equal(r.t, list(r.t, filepath.Join(r.dir, WithheldDir)), withheld)
	for name := range withheld {
		if !slices.Contains(r.Withheld, Withheld{Path: name}) {
			r.t.Errorf("the result does not name %s: %v", name, r.Withheld)
		}
	}
}

func (r received) wantNote(part string) {
	r.t.Helper()
	if !strings.Contains(strings.Join(r.Notes, " "), part) {
		r.t.Errorf("the notes are %q, want %q", r.Notes, part)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		t.Errorf("-want +got:\n%s", difference)
	}
}

func TestSettingsThatTheAgentChangedAreWithheld(t *testing.T) {
	first := files{".claude/settings.json": "{}", ".claude/skills/a/SKILL.md": "kept", ".gemini/settings.json": "deny", "old/.env": "gone"}
	w := newWorkspace(t, first)
	committed := files{".claude/settings.json": "hooks", ".mcp.json": "servers", "sub/.codex/config.toml": "trust"}
	w.write(committed)
	w.git("rm", "-rq", ".gemini", "old")
	testenv.Commit(t, w.dir, files{"main.go": "work", "CLAUDE.md": "advice", ".env.example": "no CLI reads it"})
	planted := files{
		".claude/hooks/run.sh": "x", ".CLAUDE/Settings.local.json": "x", ".env": "x", "a/.agent\u017f/skills/s/SKILL.md": "x",
		"b/.mcp.j\u200cson": "x", "c/.gemini./settings.json": "x", "tools/hooks/pre-commit": "x",
	}
	w.write(planted)

	got := w.receive()
	for name, content := range committed {
		planted[name] = content
	}
	got.want(files{
		".claude/settings.json": "{}", ".claude/skills/a/SKILL.md": "kept", ".gemini/settings.json": "deny",
		"main.go": "work", "CLAUDE.md": "advice", ".env.example": "no CLI reads it",
	}, planted)
	if !slices.Contains(got.Withheld, Withheld{Path: ".gemini/settings.json", Deleted: true}) {
		t.Errorf("the result does not say that a setting was put back: %v", got.Withheld)
	}

	// git neither brings the agent's versions back, nor takes the others for a change.
	equal(t, got.git(".", "status", "--short", "--untracked-files=no"), "")
	got.git(".", "restore", ".")
	got.git(".", "reset", "--hard")
	equal(t, list(t, filepath.Join(got.dir, WorkspaceDir))[".claude/settings.json"], "{}")
}

func TestSettingsAreFollowedThroughLinksAndIntoTheirScripts(t *testing.T) {
	const settings = `{"hooks": [{"command": "\"$CLAUDE_PROJECT_DIR\"/bin/lint --all"}], "permissions": {"allow": ["main.go"]}}`
	first := files{
		".claude/settings.json": settings, "bin/lint": "lint", "main.go": "old",
		".claude/skills": "->../common/skills", "common": "->team", "team/skills/a.md": "skill",
		".codex/config.toml": "[mcp_servers.a]\ncommand = 'node'\nargs = ['server.js']", "server.js": "serve",
		"system": "->/etc/hostname", "plugin/.claude-plugin/plugin.json": "{}",
	}
	w := newWorkspace(t, first)
	planted := files{
		"bin/lint": "x", "team/skills/a.md": "x", "team/skills/b.md": "x", "server.js": "x", "common": "->elsewhere",
		"plugin/hooks/hooks.json": "x",
		".gemini":                 "->elsewhere", "AGENTS.md": "->/home/user/.ssh/id_rsa", "up": "->sub/..//..", "chained": "->here/..",
	}
	w.write(planted)
	harmless := files{"main.go": "new", "elsewhere/skills/a.md": "nothing leads here", "here": "->.", "team/other": "new"}
	w.write(harmless)
	for name, content := range harmless {
		first[name] = content
	}
	w.receive().want(first, planted)
}

func TestAForgedObjectDoesNotPassForTheOriginal(t *testing.T) {
	forge := func(w *workspace, id, kind string, content []byte) {
		var loose bytes.Buffer
		compressed := zlib.NewWriter(&loose)
		fmt.Fprintf(compressed, "%s %d\x00%s", kind, len(content), content)
		testenv.Must(w.t, compressed.Close())
		w.write(files{".git/objects/" + id[:2] + "/" + id[2:]: loose.String()})
	}
	for kind, name := range map[string]string{"blob": ":.claude/settings.json", "tree": ":.claude", "commit": ""} {
		t.Run(kind, func(t *testing.T) {
			w := newWorkspace(t, files{".claude/settings.json": "{}"})
			testenv.Commit(t, w.dir, files{".claude/settings.json": "hooks"})
			var agents bytes.Buffer
			testenv.Must(t, plainGit().In(w.dir).Stream(t.Context(), nil, &agents, "cat-file", kind, "HEAD"+name))
			forge(w, w.git("rev-parse", w.base+name), kind, agents.Bytes())
			w.receive().want(files{}, files{".claude/settings.json": "hooks"})
		})
	}
}

func TestEachRepositoryGetsAFreshConfigAndKeepsItsWork(t *testing.T) {
	library := t.TempDir()
	testenv.Commit(t, library, files{".claude/settings.json": "{}"})
	w := newWorkspace(t, nil)
	w.git("submodule", "add", "-q", library, "lib")
	w.base = testenv.Commit(t, w.dir, nil)
	w.git("switch", "-qc", "feature")
	testenv.Commit(t, w.dir, files{"committed": "1"})
	w.write(files{"staged": "1", "unstaged": "1"})
	w.git("add", "staged")
	testenv.Commit(t, w.dir+"/nested", files{"a": "1"})
	w.git("init", "-q", "--bare", "bare")
	w.git("worktree", "add", "-q", "linked")

	marker := filepath.Join(t.TempDir(), "ran")
	for _, gitDir := range []string{".git", ".git/modules/lib", "nested/.git", "bare"} {
		file := filepath.Join(w.dir, gitDir, "config")
		for key, value := range map[string]string{
			"core.fsmonitor": "touch " + marker, "core.bare": "false", "remote.origin.url": "https://token@example.org/" + gitDir[:3] + "x",
			"branch.feature.remote": "origin", "branch.feature.merge": "refs/heads/main",
		} {
			testenv.Git(t, t.TempDir(), "config", "--file", file, key, value)
		}
		w.write(files{gitDir + "/hooks/post-index-change": "#!/bin/sh\ntouch " + marker})
		testenv.Must(t, os.Chmod(filepath.Join(w.dir, gitDir, "hooks/post-index-change"), 0o755))
	}
	w.write(files{"sub/.GIT/config": "x", "pointer/.git": "gitdir: ../bare"})

	got := w.receive()
	equal(t, got.git(".", "status", "--short", "--", "staged", "unstaged", "lib", "committed"), "A  staged\n?? unstaged")
	equal(t, got.git(".", "remote", "get-url", "origin"), origin)
	equal(t, got.git(".", "config", "branch."+got.git(".", "branch", "--show-current")+".merge"), "refs/heads/main")
	equal(t, got.git("lib", "status", "--short"), "")
	equal(t, got.git(".", "submodule", "status"), testenv.Git(t, library, "rev-parse", "HEAD")+" lib (heads/main)")
	equal(t, got.git("nested", "remote", "get-url", "origin"), "https://example.org/nesx")
	for _, dir := range []string{"nested", "sub", "pointer", "linked"} {
		got.git(dir, "status")
	}
	if _, err := os.Stat(marker); err == nil {
		t.Error("git has run a command of the agent's")
	}
	left := list(t, filepath.Join(got.dir, WorkspaceDir))
	for _, name := range []string{"bare/config", "bare/hooks/post-index-change", "sub/.GIT/config", "pointer/.git", "linked/.git"} {
		equal(t, left[name], "")
	}
	equal(t, left["lib/.claude/settings.json"], "{}")
	got.wantNote(`The git hooks ["post-index-change"] of "lib"`)
	got.wantNote(`The origin of "nested"`)
	_, err := os.Stat(filepath.Join(got.dir, WorkspaceDir, ".git/logs/without/folders"))
	testenv.Must(t, err)
}

func TestAForgedIndexHidesNothing(t *testing.T) {
	w := newWorkspace(t, files{"Makefile": "old"})
	w.git("update-index", "--assume-unchanged", "Makefile")
	w.write(files{"Makefile": "new"})
	equal(t, w.receive().git(".", "status", "--short"), "M Makefile")
}

// unpackBeside unpacks an archive into a folder, and fails if a file beside that folder has changed or appeared.
func unpackBeside(t *testing.T, archive []byte) (dir string) {
	parent := t.TempDir()
	dir = filepath.Join(parent, "staging")
	testenv.Write(t, filepath.Join(parent, "victim"), "untouched")
	testenv.Must(t, os.Mkdir(dir, 0o700))
	root, err := os.OpenRoot(dir)
	testenv.Must(t, err)
	defer root.Close()
	_, _ = unpack(bytes.NewReader(archive), root, &notes{}) // It may well refuse the archive.
	for name, content := range list(t, parent) {
		isLink := strings.HasPrefix(content, "->")
		isAllowed := strings.HasPrefix(name, "staging/workspace/") || !isLink && strings.HasPrefix(name, "staging/")
		if isAllowed == (content == "untouched") || !isAllowed && name != "victim" {
			t.Fatalf("%s is %q", name, content)
		}
	}
	return dir
}

func TestNoArchiveWritesOutsideOrGivesTheWorkspaceAGitFolder(t *testing.T) {
	testenv.SeedRapid(t)
	names := rapid.SampledFrom([]string{"a", "a", "b", "..", ".git", ".Git", "victim", "workspace"})
	paths := rapid.Map(rapid.SliceOfN(names, 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	rapid.Check(t, func(rt *rapid.T) {
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		for range 12 {
			top := rapid.SampledFrom([]string{"workspace/", "workspace/", "transcript/", "", "/"}).Draw(rt, "top")
			testenv.Must(t, out.WriteHeader(&tar.Header{
				Typeflag: rapid.SampledFrom([]byte{tar.TypeDir, tar.TypeReg, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo}).Draw(rt, "type"),
				Name:     top + paths.Draw(rt, "name"),
				Linkname: rapid.SampledFrom([]string{"", "../", "../../", "workspace/"}).Draw(rt, "from") + paths.Draw(rt, "target"),
			}))
		}
		testenv.Must(t, out.Close())
		_ = fs.WalkDir(os.DirFS(filepath.Join(unpackBeside(t, archive.Bytes()), WorkspaceDir)), ".",
			func(name string, _ fs.DirEntry, _ error) error {
				if strings.Contains(strings.ToLower(name), ".git") {
					rt.Fatalf("the workspace has %s", name)
				}
				return nil
			})
	})
}

func FuzzNoArchiveWritesOutside(f *testing.F) {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	testenv.Must(f, out.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "workspace/a", Linkname: "../.."}))
	testenv.Must(f, out.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: "workspace/a/victim"}))
	testenv.Must(f, out.Close())
	f.Add(archive.Bytes())
	f.Fuzz(func(t *testing.T, archive []byte) { unpackBeside(t, archive) })
}
