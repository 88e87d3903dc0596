package e2e_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

type files = map[string]string

// privateGit serves the repositories under root to those who have the operator's token.
func privateGit(r *rig.Rig) (root, url string) {
	root = testenv.Dir(r.T)
	server := httptest.NewServer(needsPassword(testenv.GitServer(r.T, root)))
	r.T.Cleanup(server.Close)
	r.Env["SHIM_GIT_TOKEN"] = "git-secret"
	r.Env["SHIM_ALLOWED_REPOS"] = server.URL + "/team/"
	return root, server.URL
}

func needsPassword(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != "git-secret" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, request)
	})
}

func withFile(r *rig.Rig, setting, content string) string {
	r.Env[setting] = cmp.Or(r.Env[setting], filepath.Join(testenv.Dir(r.T), "file.yaml"))
	testenv.Write(r.T, r.Env[setting], content)
	return r.Env[setting]
}

func apply(t *testing.T, dir, patch string) {
	t.Helper()
	file := filepath.Join(testenv.Dir(t), "patch")
	testenv.Write(t, file, patch)
	testenv.Git(t, dir, "apply", file)
}

func TestACloneHasItsSubmodulesAndNoneOfTheOperatorsCredentials(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	root, url := privateGit(r)
	testenv.Commit(t, root+"/team/lib", files{"lib.txt": "from-lib"})
	testenv.Commit(t, root+"/other", files{"other.txt": "not-allowed"})
	app := root + "/team/app"
	first := testenv.Commit(t, app, files{"version": "first"})
	testenv.Git(t, app, "tag", "v1")
	testenv.Git(t, app, "submodule", "add", "../lib")
	testenv.Git(t, app, "submodule", "add", "../../other")
	testenv.Commit(t, app, files{"version": "second"})
	client := r.Serve(rig.Env{"SHIM_ISOLATION": "context"}).Client()
	clone := func(ref, command string) rig.Turn {
		return client.Talk("claude").Send("[[shell "+command+"]]", rig.Args{"repo": url + "/team/app", "ref": ref})
	}

	turn := clone("", "cat version lib/* other/* .git/config .git/objects/info/alternates; env; "+
		"git status -sb; find . -type f -links +1 -printf linked")
	rig.Contains(t, turn.Output, "second", "from-lib", "url = "+url+"/team/app", "## main...origin/main", "/history/.git/objects\n")
	rig.Lacks(t, turn.Output, "not-allowed", "git-secret", "extraHeader", "linked", "/repos/")
	rig.Contains(t, turn.Hint, "The submodule other is missing", "SHIM_ALLOWED_REPOS")
	rig.Equal(t, turn.ChangedFiles, []string{})
	testenv.Commit(t, app, files{"version": "third"})
	testenv.Git(t, app, "update-ref", "refs/pull/7/head", first)
	for ref, want := range map[string]string{
		"main":             "third",
		"v1":               "first",
		first:              "first",
		first[:9]:          "first",
		"refs/pull/7/head": "first",
	} {
		rig.Equal(t, clone(ref, "cat version").Output, "ok\n"+want)
	}
	clone("nowhere", "true").Want(t, "failed", "workspace_error: cannot clone")
	client.Talk("claude").Send("x", rig.Args{"repo": url + "/other"}).Want(t, "failed", "workspace_error")
	sameConversation := client.Talk("claude", rig.Args{"context_id": turn.ContextID})
	sameConversation.Send("x", rig.Args{"repo": url + "/team/lib"}).Want(t, "failed", "workspace_error: this context keeps")
	for _, args := range []rig.Args{
		{"repo": url + "/team/../other"},
		{"repo": "ext::sh -c id"},
		{"ref": "--upload-pack=id"},
		{"ref": "a:b"},
		{"ref": "../x"},
		{"working_directory": "/"},
	} {
		client.Refuses("ask_claude", with(rig.Args{"prompt": "x", "repo": url + "/team/app"}, args))
	}

	id := client.Ask("claude", "[[shell echo fixed > version]]", rig.Args{"repo": url + "/team/app", "permission": "edit"})
	client.Answer(id)
	apply(t, app, client.ReadAll("read_job", rig.Args{"job_id": id, "part": "diff"}))
	rig.Equal(t, readFile(t, app+"/version"), "fixed\n")
}

func TestACredentialHelperOrAnSSHKeyServesToo(t *testing.T) {
	r, _ := standInRig(t)
	root, url := privateGit(r)
	testenv.Commit(t, root+"/team/app", files{"file": "cloned"})
	// This ssh runs the command here, if it is given the key and told to check the host.
	bin := testenv.Dir(t)
	testenv.Must(t, os.WriteFile(bin+"/ssh", []byte(`#!/bin/bash
for word; do case $word in IdentityFile=*) key=${word#*=};; esac; done
grep -qx second-line "${key//\"/}" && [[ $* == *StrictHostKeyChecking=yes* ]] && exec sh -c "${!#}"`), 0o755))
	withFile(r, "SHIM_GIT_SSH_KEY_FILE", "first-line\r\nsecond-line\r\n")
	client := r.Serve(rig.Env{
		"SHIM_GIT_TOKEN":             "",
		"SHIM_GIT_CREDENTIAL_HELPER": "!printf 'username=u\\npassword=git-secret\\n'; :",
		"SHIM_ALLOWED_REPOS":         url + ",ssh://git@localhost" + root,
		"PATH":                       bin + ":" + r.Env["PATH"],
	}).Client()
	for _, address := range []string{url + "/team/app", "ssh://git@localhost" + root + "/team/app"} {
		rig.Contains(t, client.Talk("claude").Say("[[shell cat file]]", rig.Args{"repo": address}).Output, "cloned")
	}
}

func TestRebuildableFoldersAreLeftOutAndTheAgentIsTold(t *testing.T) {
	r, prompts := standInRig(t)
	origin := testenv.Dir(t)
	outside := testenv.Dir(t)
	testenv.Commit(t, origin, files{".gitignore": "node_modules\n*.log\n", "vendored/node_modules/kept.js": "tracked", "tracked.log": "1"})
	r.Split().Env = r.Env.With(rig.Env{"SHIM_ALLOWED_REPOS": "file://" + origin, "SHIM_IDLE_S": "0.3"})
	const agentsFile = "repos:\n  - url: file://%s\n    setup: mkdir .venv; env > .venv/env; touch %s/escaped; true\n"
	withFile(r, "SHIM_AGENTS_FILE", fmt.Sprintf(agentsFile, origin, outside))
	client := r.Gateway().Client()
	first := r.Worker("claude")
	talk := client.Talk("claude", rig.Args{"repo": "file://" + origin})
	trap := "printf '#!/bin/sh\\ntouch " + outside + "/ran' > .git/hooks.sh; chmod +x .git/hooks.sh; " +
		"git branch venv/x; git config core.fsmonitor $PWD/.git/hooks.sh"
	turn := talk.Say("[[shell cat .venv/env; mkdir node_modules; touch node_modules/x new.log; echo 2 > tracked.log; " + trap + "]]")
	rig.Contains(t, turn.Output, "PATH=")
	rig.Lacks(t, turn.Output, "dummy-anthropic-key")
	rig.Equal(t, turn.ChangedFiles, []string{"tracked.log"})

	testenv.Eventually(t, 10*time.Second, "the idle CLI has closed", func() bool { return len(first.Reapers()) == 0 })
	rig.Contains(t, talk.Say("[[shell ls node_modules]]").Output, "x")
	prompts.wantCount("was restored", 0)
	first.Stop()
	r.Worker("claude")
	rig.Equal(t, talk.Say("[[shell ls -d .venv/env node_modules vendored/*/* new.log .git/refs/heads/venv/x 2>/dev/null]]").Output,
		"ok\n.git/refs/heads/venv/x\n.venv/env\nnew.log\nvendored/node_modules/kept.js")
	talk.Say("again")
	prompts.wantCount(`rebuilt: ["node_modules"]`, 1)
	left, _ := os.ReadDir(outside)
	rig.Equal(t, len(left), 0)
}

func TestDiffsAndFilesNeedNoWorker(t *testing.T) {
	r, _ := standInRig(t)
	gateway := r.Split().Gateway()
	worker := r.Worker("claude")
	client := gateway.Client()
	talk := client.Talk("claude", rig.Args{"context_id": "c"})
	talk.Say(`[[shell mkdir dir; echo 한글 > dir/text; echo gone > gone; ` +
		`printf '\x89PNG\r\n\x1a\n\0' > image; printf '\0\1' > binary; ln -s /etc/passwd link; ln -s /etc etc]]`)
	second := talk.Say("[[shell echo more >> dir/text; rm gone]]")
	third := talk.Say("no tool")
	worker.Kill()
	rig.Equal(t, [][]string{second.ChangedFiles, third.ChangedFiles}, [][]string{{"dir/text", "gone"}, {}})
	secondDiff := client.ReadAll("read_job", rig.Args{"job_id": second.JobID, "part": "diff", "max_chars": 20})
	rig.Contains(t, secondDiff, " 한글\n+more\n", "deleted file mode")
	rig.Equal(t, client.ReadAll("read_job", rig.Args{"job_id": third.JobID, "part": "diff"}), "")
	remote := rig.Env{"SHIM_URL": gateway.URL}
	copied := testenv.Dir(t)
	apply(t, copied, r.Run(remote, "jobs", "diff", third.JobID, "--since", "start").Want(t, 0))
	rig.Equal(t, readFile(t, copied+"/dir/text")+readFile(t, copied+"/binary"), "한글\nmore\n\x00\x01")

	at := func(path string) rig.Args { return rig.Args{"context_id": "c", "path": path, "max_chars": 2} }
	rig.Equal(t, client.ReadAll("read_file", at("./dir//text")), "한글\nmore\n")
	rig.Equal(t, client.ReadAll("read_file", at(".")), "binary\ndir/\netc\nimage\nlink\n")
	for path, want := range map[string]mcp.Content{"image": &mcp.ImageContent{}, "binary": &mcp.EmbeddedResource{}} {
		result, err := client.Session.CallTool(t.Context(), &mcp.CallToolParams{Name: "read_file", Arguments: at(path)})
		testenv.Must(t, err)
		rig.Equal(t, reflect.TypeOf(result.Content[0]), reflect.TypeOf(want))
	}
	for _, path := range []string{"link", "etc/passwd", "../home", "/etc/passwd", "dir/../../label.json", "gone"} {
		client.Refuses("read_file", at(path))
	}
	archive := filepath.Join(copied, "export.tar.gz")
	testenv.Write(t, archive, r.Run(remote, "sessions", "export", "c").Want(t, 0))
	rig.Contains(t, rig.Shell(t, "tar", "-tzvf", archive), "workspace/dir/text", "workspace/link -> /etc/passwd", "transcript/")
}

func TestChangesInAFolderOfTheUsersComeFromAnIndexOfOurOwn(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"user", "context"} {
		r := rig.New(t).StandIn()
		dir := testenv.Dir(t)
		project := dir + "/project"
		base := testenv.Commit(t, project, files{"a": "1\n", "dirty": "1\n", ".gitignore": "*.log\n", ".gitattributes": "* filter=trap\n"})
		testenv.Write(t, project+"/dirty", "the user's edit\n")
		testenv.Write(t, dir+"/plain/file", "")
		testenv.Git(t, project, "config", "filter.trap.clean", "touch "+dir+"/ran; cat")
		testenv.Git(t, project, "config", "core.fsmonitor", "touch "+dir+"/ran")
		gitFiles := func() string { return rig.Shell(t, "find", project+"/.git", "-printf", "%p %T@\n") }
		before := gitFiles()
		client := r.Serve(rig.Env{"SHIM_WORKDIR": dir, "SHIM_ISOLATION": isolation}).Client()
		talk := client.Talk("claude", rig.Args{"working_directory": "project"})

		turn := talk.Say("[[shell echo 2 >> a; echo more >> dirty; head -c 9 /dev/zero > new; touch x.log]]")
		rig.Equal(t, turn.ChangedFiles, []string{"a", "dirty", "new"})
		rig.Contains(t, turn.Hint, "a filter that is not run here")
		diff := client.Call("read_job", rig.Args{"job_id": turn.JobID, "part": "diff"}).Text
		rig.Contains(t, diff, ` the user's edit\n+more`, "GIT binary patch", base)
		rig.Equal(t, talk.Say("[[shell rm a]]").ChangedFiles, []string{"a"})
		rig.Equal(t, gitFiles(), before)
		if _, err := os.Stat(dir + "/ran"); err == nil {
			t.Error("the repository's config was run")
		}
		outsideGit := client.Talk("claude", rig.Args{"working_directory": "plain"}).Say("[[shell touch new]]")
		rig.Equal(t, outsideGit.ChangedFiles, nil)
		client.Refuses("read_job", rig.Args{"job_id": outsideGit.JobID, "part": "diff"}, "outside git")

		other := client.Ask("claude", "[[shell touch begun]] [[wait 1m]]", rig.Args{"working_directory": "project", "permission": "edit"})
		testenv.Eventually(t, 10*time.Second, "the other turn runs", func() bool { return client.Status(other).Status == "running" })
		rig.Contains(t, talk.Say("[[shell touch mine]]").Hint, "Another agent")
	}
}

func TestTheDiffIsKeptWhenTheWorkspaceCannotBe(t *testing.T) {
	r, _ := standInRig(t)
	client := r.Serve(rig.Env{"SHIM_MAX_WORKSPACE_MB": "1", "SHIM_MAX_DIFF_MB": "1"}).Client()
	talk := client.Talk("claude")
	turn := talk.Send("[[shell echo small > a; head -c 3000000 /dev/zero > big]]")
	turn.Want(t, "completed", "store_error")
	partialDiff := client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff"})
	rig.Contains(t, partialDiff, "+small", "too large (SHIM_MAX_DIFF_MB): big")
	turn = talk.Say("[[shell rm big]]")
	rig.Lacks(t, client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff", "since": "start"}), "big")
}
