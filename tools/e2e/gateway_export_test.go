package e2e_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// unpackExport returns the folder that tar makes of an archive.
func unpackExport(t *testing.T, archive string) string {
	dir := testenv.Dir(t)
	testenv.Write(t, filepath.Join(dir, "export.tar.gz"), archive)
	rig.Shell(t, "tar", "-C", dir, "--no-same-owner", "-xzf", filepath.Join(dir, "export.tar.gz"))
	return dir
}

func TestAnExportIsAWorkingRepositoryForThoseWithTheRightToIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	root, url := privateGit(r)
	app := root + "/team/app"
	testenv.Commit(t, root+"/team/lib", files{"lib.txt": "old"})
	testenv.Commit(t, root+"/team/lib", files{"lib.txt": "from-lib"})
	testenv.Commit(t, app, files{"old.txt": "old\n", "edited.txt": "one\n", ".gitignore": "node_modules\nsparse\n"})
	testenv.Git(t, app, "tag", "v1")
	testenv.Git(t, app, "submodule", "add", "../lib")
	testenv.Commit(t, app, files{"base.txt": "from-base\n"})
	mayClone := "repos: [" + url + "/team/]"
	callersFile(r, map[string]string{"ann": mayClone, "boss": "admin: true", "chief": "admin: true, " + mayClone})
	gateway := r.Gateway()
	worker := r.Worker("claude")
	ann := gateway.ClientAs("ann")
	turn := ann.Talk("claude", rig.Args{"context_id": "c"}).Say("[[shell echo new > new.txt; git rm -q old.txt; git add .; "+
		"git -c user.name=a -c user.email=a@example.com commit -qm own-commit; echo two >> edited.txt; ln edited.txt linked.txt; "+
		"mkdir node_modules; echo x > node_modules/x; echo start > sparse; truncate -s 64M sparse]]", rig.Args{"repo": url + "/team/app"})
	worker.Stop()

	at := func(path string) rig.Args { return rig.Args{"context_id": "c", "path": path, "caller": "ann"} }
	rig.Equal(t, ann.ReadAll("read_file", at("base.txt"))+ann.ReadAll("read_file", at("lib/lib.txt")), "from-base\nfrom-lib")
	rig.Equal(t, ann.ReadAll("read_file", at(".")),
		".git/\n.gitignore\n.gitmodules\nbase.txt\nedited.txt\nlib/\nlinked.txt\nnew.txt\nsparse\n")
	rig.Lacks(t, ann.ReadAll("read_file", at(".git"))+ann.ReadAll("read_file", at(".git/objects/info")), "standalone", "alternates")
	ann.Refuses("read_file", at("old.txt"), "there is no")

	export := func(token string) rig.Ran {
		return r.Run(rig.Env{"SHIM_URL": gateway.URL, "SHIM_TOKEN": token}, "sessions", "export", "c")
	}
	dir := unpackExport(t, export("ann").Want(t, 0))
	rig.Contains(t, readFile(t, dir+"/NOTICE.txt"), "git fetch --unshallow", "workspace/node_modules")
	work := dir + "/workspace"
	rig.Equal(t, testenv.Git(t, work, "status", "--short"), "M edited.txt\n?? linked.txt")
	rig.Equal(t, testenv.Git(t, work, "log", "--format=%s"), "own-commit\na commit")
	rig.Contains(t, testenv.Git(t, work, "diff", "HEAD~"), "+two", "-old", "+new")
	testenv.Git(t, work, "fsck", "--full")
	testenv.Git(t, work+"/lib", "fsck", "--full")
	rig.Equal(t, strings.Fields(rig.Shell(t, "stat", "-c", "%h", work+"/linked.txt"))[0], "2")
	var sparse syscall.Stat_t
	testenv.Must(t, syscall.Stat(work+"/sparse", &sparse))
	if sparse.Size != 64<<20 || sparse.Blocks > 1000 {
		t.Errorf("the sparse file has %d bytes in %d blocks", sparse.Size, sparse.Blocks)
	}
	testenv.Git(t, work, "fetch", "--unshallow", "--no-recurse-submodules", app)
	rig.Equal(t, testenv.Git(t, work, "rev-list", "--count", "HEAD"), "3")

	// It is the reader's right that counts, also for an admin.
	callersFile(r, map[string]string{"ann": "repos: [" + url + "/team/app]", "boss": "admin: true", "chief": "admin: true, " + mayClone})
	rig.Equal(t, gateway.ClientAs("chief").ReadAll("read_file", at("base.txt")), "from-base\n")
	gateway.ClientAs("boss").Refuses("read_file", at("base.txt"), "workspace_error")
	for _, path := range []string{".", "base.txt", "lib/lib.txt", "new.txt"} {
		ann.Refuses("read_file", at(path), "/team/lib")
	}
	rig.Equal(t, export("ann").Want(t, 2, "/team/lib"), "")
	rig.Contains(t, ann.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff"}), "+two")
}

func TestAnExportThatIsBehindOrCutOffSaysSo(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	r.Env["SHIM_MAX_WORKSPACE_MB"] = "1"
	serve := r.Serve()
	talk := serve.Client().Talk("claude", rig.Args{"context_id": "c"})
	talk.Say("[[shell echo saved > small]]")
	talk.Send("[[shell head -c 3000000 /dev/urandom > large]]").Want(t, "completed", "store_error")

	archive := r.Run(rig.Env{"SHIM_URL": serve.URL}, "sessions", "export", "c").Want(t, 2, "out of date")
	dir := unpackExport(t, archive)
	rig.Contains(t, readFile(t, dir+"/NOTICE.txt")+readFile(t, dir+"/workspace/small"), "out of date", "saved\n")

	// A proxy that speaks HTTP/1.0 to the gateway cannot tell a broken connection from the end.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, archive[:len(archive)-4])
	}))
	defer proxy.Close()
	r.Run(rig.Env{"SHIM_URL": proxy.URL}, "sessions", "export", "c").Want(t, 2, "incomplete")
}
