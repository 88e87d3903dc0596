package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// forge serves a project as GitLab does: only at the address that ends in .git, with a redirect from the plain one, and
// with its LFS files on another host. It counts the requests to that host that came with credentials.
type forge struct {
	*project
	lfs    testenv.LFS
	leaked atomic.Int32
}

func newForge(t *testing.T, first files) *forge {
	f := &forge{project: newProject(t, first)}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			f.leaked.Add(1)
		}
		f.lfs.Storage(w, r)
	}))
	t.Cleanup(storage.Close)
	f.lfs.StorageURL = storage.URL
	mux := http.NewServeMux()
	mux.Handle("/team/app/", http.RedirectHandler("/team/app.git/info/refs?service=git-upload-pack", http.StatusMovedPermanently))
	mux.Handle("/team/moved/", http.RedirectHandler(storage.URL, http.StatusMovedPermanently))
	testenv.Must(t, os.Symlink("app/.git", f.dir+".git"))
	mux.Handle("/team/app.git/", http.StripPrefix("/team", testenv.GitServer(t, filepath.Dir(f.dir))))
	mux.HandleFunc("/team/app.git/info/lfs/objects/batch", f.lfs.Batch)
	server := httptest.NewServer(needsPassword(mux))
	t.Cleanup(server.Close)
	f.url = server.URL + "/team/app.git"
	f.rig.Env["SHIM_ALLOWED_REPOS"] = server.URL + "/team/"
	return f
}

func lfsID(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func lfsPointer(content string) string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d", lfsID(content), len(content))
}

const lfsAttributes = "*.bin filter=lfs diff=lfs merge=lfs -text"

func TestOriginsHeadIsTheRemotesDefaultBranch(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	p.git("branch", "master")
	for _, ref := range []string{"", "master"} {
		turn := run(t, p.talk(rig.Args{"ref": ref}), "git symbolic-ref refs/remotes/origin/HEAD")
		rig.Contains(t, turn.Output, "refs/remotes/origin/main\n")
	}
}

func TestTheAddressesThatForgesGiveCanBeCloned(t *testing.T) {
	f := newForge(t, files{"a": "1"})
	for _, address := range []string{strings.TrimSuffix(f.url, ".git"), strings.Replace(f.url, "://", "://organisation@", 1)} {
		turn := run(t, f.talk(rig.Args{"repo": address}), "git remote -v; echo 2 > a")
		rig.Contains(t, turn.Output, f.url+" (fetch)")
		f.push(turn, rig.Args{"branch": turn.JobID})
	}
	moved := f.talk(rig.Args{"repo": strings.TrimSuffix(f.url, "app.git") + "moved"}).Send("hello")
	moved.Want(t, "failed", "workspace_error")
	rig.Contains(t, moved.RawError, "no redirect is followed")
	rig.Equal(t, f.leaked.Load(), 0)
}

func TestLFSWorksBothWays(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("the repository's .lfsconfig was obeyed")
	}))
	t.Cleanup(elsewhere.Close)
	want := files{".gitattributes": lfsAttributes, ".lfsconfig": "[lfs]\nurl = " + elsewhere.URL, "old.bin": lfsPointer("old\n") + "\n"}
	f := newForge(t, want)
	f.lfs.Objects.Store(lfsID("old\n"), []byte("old\n"))
	const script = "cat old.bin; git status -s; echo added > added.bin; git add added.bin; git commit -qm add; echo new > new.bin"
	turn := run(t, f.talk(), script)
	rig.Equal(t, []string{turn.Output, turn.Hint}, []string{"ok\nold\nscript-ended", ""})
	rig.Equal(t, turn.ChangedFiles, []string{"added.bin", "new.bin"})

	want["old.bin"] = lfsPointer("old\n")
	want["added.bin"] = lfsPointer("added\n")
	want["new.bin"] = lfsPointer("new\n")
	for range 2 { // from the warm workspace, and from the stored one
		f.lfs.Objects.Delete(lfsID("added\n"))
		f.lfs.Objects.Delete(lfsID("new\n"))
		f.wantPushed(turn, want)
		for _, content := range []string{"added\n", "new\n"} {
			stored, _ := f.lfs.Objects.Load(lfsID(content))
			rig.Equal[any](t, stored, []byte(content))
		}
		f.git("branch", "-D", "agentshim/work")
		f.move()
	}
	rig.Equal(t, f.leaked.Load(), 0)

	f.lfs.Objects.Clear()
	turn = run(t, f.talk(), "cat old.bin")
	rig.Contains(t, turn.Output+turn.Hint, "oid sha256:", "only pointers")
}

func TestWithoutGitLFSItsFilesAreRefusedByName(t *testing.T) {
	f := newForge(t, files{".gitattributes": lfsAttributes, "old.bin": lfsPointer("old\n") + "\n"})
	git, err := exec.LookPath("git")
	testenv.Must(t, err)
	bin := testenv.Dir(t)
	testenv.Must(t, os.Symlink(git, filepath.Join(bin, "git")))
	testenv.Must(t, os.Symlink("/bin/bash", filepath.Join(bin, "bash")))
	f.rig.Env["PATH"] = bin
	talk := f.talk()
	turn := run(t, talk, "echo 1 > a")
	rig.Contains(t, turn.Hint, "only pointers", "git-lfs is not installed")
	f.push(turn)
	f.refuses(run(t, talk, "echo new > new.bin"), nil, `"new.bin"`, "git-lfs")
}

func TestAMissingOrOldGitIsNamed(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	bin := testenv.Dir(t)
	testenv.Must(t, os.Symlink("/bin/bash", bin+"/bash"))
	r.Env["PATH"] = bin
	r.Run(nil, "doctor").Want(t, 0, "install git")
	turn := run(t, r.Serve().Client().Talk("claude", rig.Args{"permission": "full"}), "echo 1 > a")
	rig.Equal(t, turn.ChangedFiles, nil)
	rig.Contains(t, turn.Hint, "not known", "install git")
	testenv.Must(t, os.WriteFile(bin+"/git", []byte("#!/bin/sh\necho git version 2.34.1\n"), 0o755))
	r.Run(nil, "doctor").Want(t, 0, "2.34.1", "upgrade git to 2.38")
}

func TestLFSFilesComeFromARepositoryOnThisDiskAsCopies(t *testing.T) {
	p := newProject(t, files{".gitattributes": lfsAttributes, "old.bin": lfsPointer("old\n") + "\n"})
	id := lfsID("old\n")
	testenv.Write(t, filepath.Join(p.dir, ".git/lfs/objects", id[:2], id[2:4], id), "old\n")
	p.url = "file://" + p.dir
	p.rig.Env["SHIM_ALLOWED_REPOS"] = p.url
	rig.Equal(t, run(t, p.talk(), "cat old.bin; find . -type f -links +1").Output, "ok\nold\nscript-ended")
}
