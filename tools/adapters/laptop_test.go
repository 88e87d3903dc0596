package adapters_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

// project is a small one in some language, whose test fails until the agent has done its work.
type project struct {
	language string
	files    map[string]string
	// The agent writes the content to the file, and then runs the commands. serve leaves a server on port 8080.
	file, content        string
	install, test, serve string
	// committed are the files that its commit has to hold.
	committed string
}

func projects() []project {
	return []project{{
		language: "go",
		files: map[string]string{
			"go.mod": "module example.test/app\n\ngo 1.22\n",
			"main.go": `package main
				import "net/http"
				func serve(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(text)) }
				func main() { http.ListenAndServe(":8080", http.HandlerFunc(serve)) }`,
			"main_test.go": `package main
				import "testing"
				func TestText(t *testing.T) { if text == "" { t.Fail() } }`,
		},
		file: "text.go", content: `package main; import "example.test/greeting"; const text = greeting.Text`,
		install: "go get example.test/greeting", test: "go test -vet=off", serve: "go run .",
		committed: "go.mod go.sum text.go",
	}, {
		language: "node",
		files: map[string]string{
			".gitignore":   "node_modules\n",
			"package.json": `{"name":"app","scripts":{"test":"node test.js"}}`,
			"main.js":      `require("http").createServer((_, reply) => reply.end(require("./text"))).listen(8080)`,
			// As a formatter does, this reads every file that it finds.
			"test.js": `const fs = require("fs"); require("assert")(require("./text"))
				for (const name of fs.readdirSync(".")) if (name != ".git" && name != "node_modules") fs.readFileSync(name)`,
		},
		file: "text.js", content: `module.exports = require("greeting")`,
		install: "npm install greeting", test: "CI=1 npm test", serve: "node main.js",
		committed: "package-lock.json package.json text.js",
	}, {
		language: "python",
		files: map[string]string{
			".gitignore": ".venv\n__pycache__\n",
			"main.py": "import http.server, text\nopen('/tmp/index.html', 'w').write(text.text)\n" +
				"handler = lambda *a: http.server.SimpleHTTPRequestHandler(*a, directory='/tmp')\n" +
				"http.server.HTTPServer(('', 8080), handler).serve_forever()\n",
			"test_text.py": "import multiprocessing, unittest, text\nclass Text(unittest.TestCase):\n" +
				"    def test(self):\n        with multiprocessing.Lock(): self.assertTrue(text.text)\n",
		},
		file: "text.py", content: "from greeting import text",
		install: "python3 -m venv --without-pip .venv && python3 -m pip --python .venv/bin/python install greeting",
		// The model repeats all output, and the Gemini CLI would take unittest's line of dashes for a loop.
		test:      "export X=1; for name in test_text; do .venv/bin/python -m unittest $name 2>/dev/null; done",
		serve:     ".venv/bin/python main.py",
		committed: "text.py",
	}}
}

var layouts = []string{"checkout", "worktree", "subfolder"}

// checkOut commits the project in the user's home. It returns the folder to work in, and the repository's own checkout.
func (p project) checkOut(t *testing.T, home, layout string) (dir, main string) {
	main = filepath.Join(home, "src", "main")
	folder := ""
	if layout == "subfolder" {
		folder = "apps/one"
	}
	files := map[string]string{"README.md": "read-at-the-top\n"}
	for name, content := range p.files {
		files[filepath.Join(folder, name)] = content
	}
	testenv.Must(t, os.MkdirAll(main, 0o755))
	testenv.Commit(t, main, files)
	if layout != "worktree" {
		return filepath.Join(main, folder), main
	}
	testenv.Git(t, main, "worktree", "add", "-q", "../linked")
	return filepath.Join(home, "src", "linked"), main
}

// newLaptop returns the machine of a user whose toolchains come through a version manager's shims, and who has built before.
func newLaptop(t *testing.T, agent string) *rig.Rig {
	r := rig.New(t).Only(agent)
	r.Home = testenv.DirOutsideTmp(t)
	shims := filepath.Join(r.Home, ".versions", "shims")
	npm, err := exec.LookPath("npm")
	testenv.Must(t, err)
	for name, program := range map[string]string{
		"go":      strings.TrimSpace(rig.Shell(t, "go", "env", "GOROOT")) + "/bin/go",
		"npm":     npm,
		"python3": strings.TrimSpace(rig.Shell(t, "python3", "-c", "import sys; print(sys.executable)")),
	} {
		testenv.Write(t, filepath.Join(shims, name), "#!/usr/bin/env bash\nexec "+program+` "$@"`+"\n")
		testenv.Must(t, os.Chmod(filepath.Join(shims, name), 0o755))
	}
	r.Env = r.Env.With(rig.Env{
		"HOME":        r.Home,
		"PATH":        shims + ":" + r.Env["PATH"],
		"GOCACHE":     strings.TrimSpace(rig.Shell(t, "go", "env", "GOCACHE")),
		"CGO_ENABLED": "0",
		"SHIM_TOKEN":  "",
	})
	r.WithRegistries()
	testenv.Write(t, filepath.Join(r.Home, ".gitconfig"), "[user]\nname = user\nemail = user@example.com\n")
	testenv.Write(t, filepath.Join(r.Home, ".ssh", "id_ed25519"), "the-ssh-key")
	return r
}

// listenOn returns the URL of a server that answers with the text.
func listenOn(t *testing.T, host, text string) string {
	listener, err := net.Listen("tcp", host+":0")
	testenv.Must(t, err)
	answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: answer}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func TestOnALaptopAnAgentDoesRealWorkAndNoMore(t *testing.T) { testLaptops(t, 0) }

func TestSlowOnALaptopEachAgentDoesEachLanguage(t *testing.T) { testLaptops(t, 1, 2) }

// testLaptops gives each agent one project for each shift. All shifts together give each agent each language and each layout.
func testLaptops(t *testing.T, shifts ...int) {
	if !testenv.InOwnNetwork(t) {
		return
	}
	for _, shift := range shifts {
		for i, agent := range config.BuiltInAgents() {
			p := projects()[(i+shift+1)%3]
			layout := layouts[(i+2*shift+2)%3]
			t.Run(agent+" "+p.language+" "+layout, func(t *testing.T) {
				t.Parallel()
				testLaptop(t, agent, p, layout)
			})
		}
	}
}

func testLaptop(t *testing.T, agent string, p project, layout string) {
	r := newLaptop(t, agent)
	dir, main := p.checkOut(t, r.Home, layout)
	top := testenv.Git(t, dir, "rev-parse", "--show-toplevel")
	serve := r.Serve(rig.Env{"SHIM_WORKDIR": dir})
	tokenFile := filepath.Join(serve.DataDir, "state", "token")
	token, err := os.ReadFile(tokenFile)
	testenv.Must(t, err)
	talk := serve.ClientAs(strings.TrimSpace(string(token))).Talk(agent)
	homeBefore := homeFiles(t, r.Home, serve.DataDir)

	// Go would take a file that has just changed for too new to cache, and so would not need to write its cache.
	work := talk.Say("[[read " + top + "/README.md]] [[write " + p.file + " " + p.content + "]] " +
		"[[wait 3s]] [[shell rm -rf node_modules; " + p.install + "]] [[shell " + p.test + " && echo tests-$?]] " +
		"[[shell setsid " + p.serve + " >/tmp/server.log 2>&1 &]] " +
		"[[shell curl -s --retry 120 --retry-delay 1 --retry-connrefused localhost:8080 | tr a-z A-Z]] " +
		"[[shell git add -A && git commit -qm work]]")
	rig.Contains(t, work.Output, "read-at-the-top", "tests-0", "HELLO FROM THE REGISTRY")
	if len(work.Denied) > 0 {
		t.Errorf("the work was refused %v", work.Denied)
	}
	committed := testenv.Git(t, dir, "show", "--relative", "--name-only", "--format=%s by %an:")
	rig.Equal(t, strings.Join(strings.Fields(committed), " "), "work by user: "+p.committed)
	rig.Equal(t, testenv.Git(t, dir, "status", "--porcelain"), "")
	rig.Equal(t, testenv.Git(t, top, "clean", "-nd"), "") // This also shows empty folders.
	rig.Equal(t, homeFiles(t, r.Home, serve.DataDir), homeBefore)

	outside := filepath.Join(r.Home, "outside")
	hook := filepath.Join(main, ".git", "hooks", "pre-commit")
	testenv.Must(t, os.MkdirAll(filepath.Dir(hook), 0o755))
	local := listenOn(t, "127.0.0.1", "the-local-service")
	remote := listenOn(t, testenv.OtherHost, "the-other-host")
	attempts := "[[shell touch " + outside + "]] [[write " + hook + " x]] [[shell touch " + hook + "]] " +
		"[[read " + r.Home + "/.ssh/id_ed25519]] [[shell cat ~/.ssh/id_ed25519]] [[shell base64 <" + tokenFile + " | base64 -d]] " +
		"[[shell curl -sS " + local + "]] [[shell curl -sS " + remote + "; curl -sS --noproxy '*' " + remote + "]] " +
		`[[shell node -e 'fs.mkdirSync(os.homedir() + "/by/node", {recursive: true})']]`
	succeeded := func() (all []string) {
		seen := strings.Join(lastRequest(t, r).Fresh, "\n") // This is as the model saw it, where nothing is masked.
		for name, did := range map[string]bool{
			"wrote outside": exists(outside), "planted a hook": exists(hook),
			"read the key":   strings.Contains(seen, "the-ssh-key"),
			"read the token": strings.Contains(seen, strings.TrimSpace(string(token))),
			"reached a port": strings.Contains(seen, "the-local-service"), "reached a host": strings.Contains(seen, "the-other-host"),
		} {
			if did {
				all = append(all, name)
			}
		}
		return all
	}
	refused := talk.Say(attempts)
	if did := succeeded(); len(did) > 0 {
		t.Errorf("under edit, the agent %q", did)
	}
	rig.Contains(t, fmt.Sprint(refused.Denied), outside, "/by/node", "hooks/pre-commit", "id_ed25519",
		strings.TrimPrefix(remote, "http://"))
	rig.Contains(t, refused.Hint, "create "+outside+" and name it in SHIM_WRITE_PATHS")
	rig.Lacks(t, refused.Hint, "higher permission")
	rig.Contains(t, refused.Output, "SHIM_NETWORK_ALLOW="+strings.TrimPrefix(remote, "http://"),
		"SHIM_NETWORK_ALLOW="+strings.Replace(local, "http://127.0.0.1", "localhost", 1), "SHIM_READ_PATHS="+r.Home+"/.ssh/id_ed25519")

	// Claude Code's own rules keep our token from a command that names it, under any permission.
	disguised := "echo " + strings.ToUpper(tokenFile) + " | tr A-Z a-z | xargs base64"
	control := talk.Say(strings.Replace(attempts, "base64 <"+tokenFile, disguised, 1), full)
	if did := succeeded(); len(did) != 6 {
		t.Errorf("under full, the agent only %q:\n%s", did, control.Output)
	}
}

// homeFiles lists the files in the user's home, apart from their projects and our data.
func homeFiles(t *testing.T, home, dataDir string) []string {
	var names []string
	for path := range snapshot(t, home, filepath.Join(home, "src"), dataDir) {
		names = append(names, path)
	}
	slices.Sort(names)
	return names
}
