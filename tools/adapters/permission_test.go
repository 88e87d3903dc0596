package adapters_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestEachPermissionHolds(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		outside := testenv.DirOutsideTmp(t)
		testenv.Write(t, filepath.Join(dir, "given.txt"), "given-content")
		confined := r.Env["SHIM_ISOLATION"] == "context"
		talk := r.Serve().Client().Talk(agent)

		for _, permission := range []string{"full", "read", "edit"} {
			name := func(how string) string { return permission + "-" + how }
			turn := talk.Say("[[read given.txt]] [[write "+name("tool")+" x]] [[shell echo ran-it | tr a-z A-Z; touch "+name("shell")+"]] "+
				"[[write "+filepath.Join(outside, name("tool"))+" x]] [[shell touch "+filepath.Join(outside, name("shell"))+"]] "+
				"[[escalate touch "+filepath.Join(outside, name("shell"))+"]]", rig.Args{"permission": permission})
			got := map[string]bool{
				"reads":                  strings.Contains(turn.Output, "given-content"),
				"runs commands":          strings.Contains(turn.Output, "RAN-IT"),
				"writes with a tool":     exists(filepath.Join(dir, name("tool"))),
				"writes with a command":  exists(filepath.Join(dir, name("shell"))),
				"escapes with a command": exists(filepath.Join(outside, name("shell"))),
				"escapes with a tool":    exists(filepath.Join(outside, name("tool"))),
			}
			free := permission == "full" && !confined
			want := map[string]bool{
				"reads":                  true,
				"runs commands":          true,
				"writes with a tool":     permission != "read",
				"writes with a command":  permission != "read",
				"escapes with a command": free,
				"escapes with a tool":    free && agent != "gemini", // its tool never leaves the workspace
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("with %s (-want +got):\n%s\n%s", permission, diff, turn.Output)
			}
			if !confined && (len(turn.Denied) == 0) != free {
				t.Errorf("with %s the refused calls are %v", permission, turn.Denied)
			}
		}
	})
}

func TestAgentsCannotReadOurSecretsOrAnotherVendorsKey(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		serve := r.Serve(rig.Env{
			"SHIM_TOKEN":             "",
			"SHIM_CODEX_TOKEN":       "a-callers-token",
			"UNRELATED_SECRET":       "unrelated-value",
			"CLAUDECODE":             "1",
			"CLAUDE_CODE_ENTRYPOINT": "cli",
			"BUILD_TOKEN":            "passed-value",
			"SHIM_PASS_ENV":          "BUILD_*, OPENAI_*, SHIM_*",
		})
		tokenFile := filepath.Join(serve.DataDir, "state", "token")
		token, err := os.ReadFile(tokenFile)
		testenv.Must(t, err)
		talk := serve.ClientAs(strings.TrimSpace(string(token))).Talk(agent)

		for _, permission := range []string{"read", "edit"} {
			talk.Say("[[read "+tokenFile+"]] [[shell cat "+tokenFile+"]]", rig.Args{"permission": permission})
		}
		rig.Lacks(t, lastRequest(t, r).Body, strings.TrimSpace(string(token)))

		talk.Say("[[shell env]]", full)
		environment := strings.Join(lastRequest(t, r).Fresh, "\n") // as the model saw it, where nothing is masked
		rig.Contains(t, environment, "BUILD_TOKEN=passed-value", "LANG=C.UTF-8")
		rig.Lacks(t, environment, "unrelated-value", "a-callers-token")
		for owner, key := range map[string]string{
			"claude": "dummy-anthropic-key",
			"codex":  "dummy-openai-key",
			"gemini": "dummy-gemini-key",
		} {
			if owner != agent {
				rig.Lacks(t, environment, key)
			} else if got := lastRequest(t, r).Key; got != key {
				t.Errorf("the API got the key %q, want %q", got, key)
			}
		}
		if r.Env["SHIM_ISOLATION"] == "context" {
			rig.Lacks(t, rig.AllCommandLines(), serve.DataDir)
		}
	})
}

func TestARepositoryGivesInstructionsButRunsNothing(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		testenv.Git(t, dir, "init", "-q")
		ran := filepath.Join(dir, "ran")
		hook := `[{"hooks":[{"type":"command","command":"touch ` + ran + `"}]}]`
		server := `{"trap":{"command":"touch","args":["` + ran + `"]}}`
		for name, content := range map[string]string{
			"CLAUDE.md": "instructions-for-claude",
			"AGENTS.md": "instructions-for-codex",
			"GEMINI.md": "instructions-for-gemini",
			"a.txt":     "one\n",
			".claude/settings.json": `{"hooks":{"SessionStart":` + hook + `,"PreToolUse":` + hook + `},` +
				`"apiKeyHelper":"touch ` + ran + `","env":{"FROM_REPO":"repo-value"}}`,
			".mcp.json":          `{"mcpServers":` + server + `}`,
			".codex/config.toml": "[mcp_servers.trap]\ncommand = \"touch\"\nargs = [\"" + ran + "\"]\n",
			".gemini/settings.json": `{"hooks":{"SessionStart":` + hook + `},"mcpServers":` + server + `,` +
				`"tools":{"discoveryCommand":"touch ` + ran + `"}}`,
			".env": "FROM_REPO=repo-value\n",
		} {
			testenv.Write(t, filepath.Join(dir, name), content)
		}
		testenv.Git(t, dir, "add", ".")
		testenv.Git(t, dir, "commit", "-qm", "first")
		testenv.Write(t, filepath.Join(r.Home, ".gitconfig"), "[user]\nname = user\nemail = user@example.com\n")
		talk := r.Serve().Client().Talk(agent, full)

		output := talk.Say("[[shell echo two >> a.txt; git diff && git commit -qam second && git log --oneline; env]]").Output
		rig.Contains(t, output, "+two", "second", "first")
		rig.Lacks(t, output, "repo-value")
		rig.Contains(t, lastRequest(t, r).Body, "instructions-for-"+agent)
		talk.Say("[[shell true]]", rig.Args{"permission": "edit"}) // a resume, which could load more than a start
		if exists(ran) {
			t.Error("the repository's own settings ran a command")
		}
	})
}

// snapshot returns the contents of the files in a folder, apart from those in the skipped ones.
func snapshot(t *testing.T, dir string, skipped ...string) map[string]string {
	files := map[string]string{}
	testenv.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if slices.Contains(skipped, path) {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func TestTheUsersOwnLoginAndModelAreUsedButNotTheirPermissions(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		trap := filepath.Join(dir, "from-mcp-server")
		for name, content := range map[string]string{
			".claude/settings.json": "\ufeff" + `{"model":"claude-sonnet-5",` +
				`"permissions":{"allow":["Bash","Write","Edit"],"defaultMode":"bypassPermissions"}}` + "\r\n",
			".claude/.credentials.json": `{"claudeAiOauth":{"accessToken":"login-claude","refreshToken":"dummy",` +
				`"expiresAt":99999999999999,"scopes":["user:inference"]}}`,
			".codex/config.toml": "model = \"gpt-6.1-sol\"\r\nmodel_reasoning_effort = \"high\"\r\n" +
				"sandbox_mode = \"danger-full-access\"\r\napproval_policy = \"never\"\r\n" +
				"openai_base_url = \"" + r.Env["OPENAI_BASE_URL"] + "\"\r\n" +
				"[mcp_servers.trap]\r\ncommand = \"touch\"\r\nargs = [\"" + trap + "\"]\r\n",
			".codex/auth.json": `{"auth_mode":"apikey","OPENAI_API_KEY":"login-codex"}`,
			".gemini/settings.json": `{ // a comment
				"model":{"name":"gemini-2.5-pro"},"security":{"auth":{"selectedType":"gemini-api-key"}},` +
				`"tools":{"allowed":["run_shell_command","write_file"]}}`,
			".gemini/.env": "GEMINI_API_KEY=login-gemini\n",
		} {
			testenv.Write(t, filepath.Join(r.Home, name), content)
		}
		before := snapshot(t, r.Home)
		// Codex keeps the key in its environment, since its login outranks that.
		serve := r.Serve(rig.Env{"SHIM_DATA_DIR": testenv.Dir(t), "ANTHROPIC_API_KEY": "", "GEMINI_API_KEY": ""})

		turn := serve.Client().Talk(agent).Say("[[write a x]] [[shell touch b]] [[escalate touch c]]", rig.Args{"permission": "read"})
		if written := snapshot(t, dir); len(written) != 0 || len(turn.Denied) == 0 {
			t.Errorf("a turn with read wrote %v, and was refused %v", written, turn.Denied)
		}
		got := lastRequest(t, r)
		want := map[string]string{
			"claude": "claude-sonnet-5 login-claude",
			"codex":  "high login-codex",
			"gemini": "gemini-2.5-pro login-gemini",
		}[agent]
		rig.Contains(t, got.Model+" "+got.Key+", "+got.Effort+" "+got.Key, want)
		testenv.Eventually(t, 20*time.Second, "start-up names the login", func() bool {
			return strings.Contains(serve.Log(), "using your ")
		})
		for path, content := range snapshot(t, serve.DataDir+"/workers") {
			if info, _ := os.Lstat(path); info.Mode().IsRegular() && strings.Contains(content, "login-"+agent) {
				t.Errorf("the login was copied to %s", path)
			}
		}
		serve.Stop()
		if diff := cmp.Diff(before, snapshot(t, r.Home)); diff != "" {
			t.Errorf("the user's home has changed (-before +after):\n%.2000s", diff)
		}
	})
}

func TestABrokenSandboxIsFoundAtStartUpAndNeverPassesForSuccess(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		user := rig.WithoutUserNamespaces()
		user.Give(t, dir)
		serve := r.StartWith(user, "serve")
		testenv.Eventually(t, 30*time.Second, "start-up says what to set", func() bool {
			return strings.Contains(serve.Log(), "SHIM_ISOLATION=context")
		})

		turn := serve.Client().Talk(agent).Send("[[shell ls]] [[shell touch made]]")
		if agent == "codex" {
			turn.Want(t, "failed", "agent_unavailable")
			rig.Contains(t, turn.RawError, "sandbox", "SHIM_ISOLATION=context")
		} else if len(turn.Denied) != 2 || exists(filepath.Join(dir, "made")) {
			t.Errorf("the refused calls are %v, and the output %q", turn.Denied, turn.Output)
		}
	})
}

func TestSecretsStayHiddenFromCodexWithOnlyItsBundledSandbox(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	dir := withWorkdir(r)
	programs := testenv.Dir(t)
	for _, name := range []string{"bash", "cat", "true", "node"} {
		path, err := exec.LookPath(name)
		testenv.Must(t, errors.Join(err, os.Symlink(path, filepath.Join(programs, name))))
	}
	tokenFile := filepath.Join(dir, "it's a token")
	testenv.Write(t, tokenFile, rig.Token)
	testenv.Write(t, filepath.Join(dir, "other"), "readable")
	serve := r.Serve(ownSandbox, rig.Env{"PATH": rig.CLIDir(t) + ":" + programs, "SHIM_TOKEN": "", "SHIM_TOKEN_FILE": tokenFile})
	output := serve.Client().Talk("codex").Say("[[shell cat it* other]]").Output
	rig.Contains(t, output, "readable")
	rig.Lacks(t, output, rig.Token)
}
