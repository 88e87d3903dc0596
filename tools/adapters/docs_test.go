package adapters_test

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestTheDocsExamplesRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Local()
	origin := testenv.Dir(t)
	project := testenv.Dir(t)
	testenv.Commit(t, origin, map[string]string{"README.md": "an app\n"})
	testenv.Commit(t, project, map[string]string{"main.c": "before\n"})
	testenv.Write(t, project+"/main.c", "after\n")
	testenv.Write(t, project+"/shot.png", string(rig.PNG()))
	testenv.Write(t, project+"/app.log", "it crashed\n")
	testenv.Write(t, project+"/Makefile", "test:\n\techo a test fails\n")
	r.Model.Interpret = func(prompt string) string {
		switch {
		case strings.HasPrefix(prompt, "Review"):
			return finding
		case strings.HasPrefix(prompt, "How many"):
			return `[[json {"count": 12}]]`
		case strings.HasPrefix(prompt, "Make the tests"):
			return "[[write fixed.txt x]]"
		}
		return "hello"
	}
	serve := r.Serve(rig.Env{"SHIM_ALLOWED_REPOS": "file://" + origin, "SHIM_DATA_DIR": testenv.Dir(t)})
	client := serve.Client()
	ran := 0
	for _, page := range []string{"README.md", "docs/workspaces.md", "docs/a2a.md", "docs/callers.md", "docs/clients.md"} {
		for line := range strings.Lines(strings.Join(rig.Examples(t, page, "jsonc"), "")) {
			var args rig.Args
			if tool, given, _ := strings.Cut(line, " "); tool != "//" {
				local := strings.ReplaceAll(given, "https://git.example.com/app.git", "file://"+origin)
				testenv.Must(t, json.Unmarshal([]byte(local), &args))
				reply := client.Call(tool, args)
				ran++
				if reply.IsError || strings.Contains(reply.Text, `"state":"failed"`) {
					t.Errorf("%s gives %s", line, reply.Text)
				}
			}
		}
		for _, script := range rig.Examples(t, page, "sh") {
			if strings.HasPrefix(script, "make") {
				continue // the make commands would run this test again
			}
			env := rig.Env{"PATH": filepath.Dir(rig.Binary(t)) + ":" + r.Env["PATH"], "SHIM_URL": serve.URL}
			if page == "docs/clients.md" {
				env["SHIM_URL"] = ""
			}
			shell := exec.Command("bash", "-exo", "pipefail", "-c", script)
			shell.Dir = project
			shell.Env = r.Env.With(env).List()
			rig.Run(t, shell).Want(t, 0)
			ran++
		}
	}
	rig.Equal(t, ran, 16)

	dir := testenv.Dir(t)
	testenv.Write(t, dir+"/agents", rig.Examples(t, "docs/agents.md", "yaml")[0])
	testenv.Write(t, dir+"/callers", rig.Examples(t, "docs/callers.md", "yaml")[0])
	guest := r.Split().Gateway(rig.Env{"SHIM_AGENTS_FILE": dir + "/agents", "SHIM_CALLERS_FILE": dir + "/callers"}).ClientAs("test")
	rig.Equal(t, guest.Call("list_jobs", nil).Text, "[]")
}

func TestTheDocsLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(testenv.Root("docs", "*.md"))
	for _, page := range append(pages, testenv.Root("README.md"), testenv.Root("SECURITY.md"), testenv.Root("CHANGELOG.md")) {
		content, _ := os.ReadFile(page)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([\w-]*)\)`).FindAllStringSubmatch(string(content), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			linked, _ := os.ReadFile(target)
			slugs := strings.NewReplacer(" ", "-", "`", "", "'", "", "/", "", ",", "").Replace(strings.ToLower(string(linked)))
			lacksHeading := link[2] != "" && !strings.Contains(slugs, "#-"+link[2]+"\n")
			if !exists(target) || lacksHeading {
				t.Errorf("%s: %s leads nowhere", filepath.Base(page), link[0])
			}
		}
	}
}
