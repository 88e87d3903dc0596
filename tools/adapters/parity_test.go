package adapters_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// desk is a home and a repository with instructions, skills and sub-agents in every place where some CLI looks.
// Each file has a mark of its own, by which a request shows that the file has reached the model.
type desk struct {
	t         *testing.T
	home, top string
	// places has, for each mark, its file's path with "~" for the home and "REPO" for the repository.
	places map[string]string
}

var markPattern = regexp.MustCompile(`mark-\d+-end`)

// write puts the file's mark in the place of each {}, and a name of its own in that of a * in the path.
func (d *desk) write(place, content string) {
	mark := fmt.Sprintf("mark-%d-end", len(d.places))
	d.places[mark] = place
	path := strings.NewReplacer("~", d.home, "REPO", d.top, "*", fmt.Sprint("name", len(d.places))).Replace(place)
	testenv.Write(d.t, path, strings.ReplaceAll(content, "{}", mark))
}

func newDesk(t *testing.T, r *rig.Rig, layout string) *desk {
	d := &desk{t: t, home: r.Home, top: filepath.Join(r.Home, "src", "repo"), places: map[string]string{}}
	testenv.Must(t, os.MkdirAll(d.top, 0o755))
	if layout == "worktree" {
		main := testenv.Dir(t)
		testenv.Commit(t, main, map[string]string{"a": ""})
		testenv.Git(t, main, "worktree", "add", "-q", d.top)
	} else if layout != "no repository" {
		testenv.Git(t, d.top, "init", "-q")
	}
	const definition = "---\nname: {}\ndescription: Use when: {}\n---\nBody.\n"
	for _, dir := range []string{"~", "REPO", "REPO/sub"} {
		for _, cli := range []string{".claude", ".agents", ".codex", ".gemini"} {
			d.write(dir+"/"+cli+"/skills/*/SKILL.md", strings.Replace(definition, "when:", "when", 1))
		}
		d.write(dir+"/.claude/agents/*.md", definition)
		d.write(dir+"/.claude/commands/*.md", "Do {}.\n")
		d.write(dir+"/.claude/rules/always.md", "{}\n")
		d.write(dir+"/.claude/rules/go.md", "---\npaths: \"**/*.{go,rs}\"\n---\n{}\n")
		d.write(dir+"/.claude/rules/docs.md", "---\npaths:\n  - docs/**\n---\n{}\n")
		d.write(dir+"/.gemini/agents/*.md", strings.Replace(definition, "when:", "when", 1))
		d.write(dir+"/.codex/agents/*.toml", "name = '{}'\ndescription = '{}'\ndeveloper_instructions = 'Help.'\n")
	}
	for _, file := range []string{".claude/CLAUDE.md", ".codex/AGENTS.md", ".gemini/GEMINI.md"} {
		d.write("~/"+file, "\ufeff{}\r\n@more.md\r\n")
		d.write("~/"+filepath.Dir(file)+"/more.md", "{}\n")
	}
	names := []string{"CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "GEMINI.md"}
	if layout == "worktree" { // This project has only AGENTS.md, for which the user has set Gemini CLI up.
		names = []string{"AGENTS.md"}
	}
	for _, name := range names {
		d.write("~/src/"+name, "{}\n")
		d.write("REPO/"+name, "{}\n\nSee @docs/style.md and @../secret.md and @link.md\n")
		d.write("REPO/sub/"+name, "{}\n")
		d.write("REPO/sub/deep/"+name, "{}\n")
	}
	d.write("REPO/docs/style.md", "{}\n")
	d.write("REPO/sub/deep/main.go", "{}\n")
	d.write("~/src/secret.md", "{}\n")
	testenv.Must(t, os.Symlink("../secret.md", filepath.Join(d.top, "link.md")))

	fileName := map[bool]string{true: "AGENTS.md", false: "GEMINI.md"}[layout == "worktree"]
	d.write("~/.claude/settings.json", `{"language":"{}","model":"claude-sonnet-5",`+
		`"env":{"ANTHROPIC_BASE_URL":"`+r.Env["ANTHROPIC_BASE_URL"]+`","ANTHROPIC_CUSTOM_HEADERS":"X-Team: blue"}}`)
	d.write("~/.codex/config.toml", "model_provider = 'team'\ndeveloper_instructions = '{}'\nanalytics.enabled = false\n"+
		"features.plugins = false\n[model_providers.team]\nname = 'team'\nbase_url = '"+r.Env["OPENAI_BASE_URL"]+"'\n"+
		"env_key = 'TEAM_KEY'\nhttp_headers = {X-Team = 'blue'}\n")
	d.write("~/.codex/.env", "TEAM_KEY=dummy-team-key\n")
	d.write("~/.gemini/settings.json", `{"security":{"auth":{"selectedType":"gemini-api-key"}},"model":{"name":"gemini-2.5-pro"},`+
		`"privacy":{"usageStatisticsEnabled":false},"context":{"fileName":"`+fileName+`"}}`)
	d.write("~/.gemini/.env", "GOOGLE_GEMINI_BASE_URL="+r.Env["GOOGLE_GEMINI_BASE_URL"]+"\nGEMINI_CLI_CUSTOM_HEADERS=\"X-Team: blue\"\n")
	// Only the user's own files say where the model is.
	r.Env = r.Env.With(rig.Env{"ANTHROPIC_BASE_URL": "", "OPENAI_BASE_URL": "", "OPENAI_API_KEY": "", "GOOGLE_GEMINI_BASE_URL": ""})
	return d
}

// seen returns what the last request shows of the desk.
func (d *desk) seen(r *rig.Rig) []string {
	request := lastRequest(d.t, r)
	seen := []string{"model " + request.Model, "key " + request.Key, "header " + request.Header.Get("X-Team")}
	for _, mark := range markPattern.FindAllString(request.Body, -1) {
		seen = append(seen, d.places[mark])
	}
	slices.Sort(seen)
	return slices.Compact(seen)
}

// difference is a kind of file that reaches the model either only with agentshim, or only without.
type difference struct {
	agent string
	// files matches "+PLACE" for what we add, and "-PLACE" for what we leave out. A place in a folder further down than
	// the working directory begins with "BELOW".
	files string
	// documented stands in docs/guidance.md.
	documented string
}

var differences = []difference{
	{"claude", `^\+REPO/docs/style\.md$`, "imports from anywhere in the repository"},
	{"claude", `^-BELOW/\.claude/skills/`, "does not get the skills of folders further down"},
	{"codex", `^\+REPO/(sub/)?\.codex/agents/`, "also those of a repository that you have not trusted"},
	{"gemini", `^\+REPO/(sub/)?\.gemini/agents/`, "also those of a repository that you have not trusted"},
	{"gemini", `^\+REPO/\.(gemini|agents)/skills/`, "skills of the folders above the working directory"},
	{"gemini", `^-BELOW/(deep/)?(GEMINI|AGENTS)\.md$`, "is told to read those itself"},
}

func TestTheModelGetsWhatTheBareCLIWouldGiveIt(t *testing.T) { testParity(t, "subfolder") }

func TestSlowParityHoldsInEachLayout(t *testing.T) {
	t.Parallel()
	for _, layout := range []string{"checkout", "worktree", "no repository"} {
		t.Run(layout, func(t *testing.T) { testParity(t, layout) })
	}
}

func testParity(t *testing.T, layout string) {
	docs, err := os.ReadFile(testenv.Root("docs", "guidance.md"))
	testenv.Must(t, err)
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		d := newDesk(t, r.UncheckedUsage(), layout) // The bare CLI spends too.
		dir := d.top
		below := "REPO/sub"
		if layout == "subfolder" || layout == "worktree" {
			dir += "/sub"
			below += "/deep"
		}
		prompt := "[[read " + d.top + "/sub/deep/main.go]]"
		r.Serve(rig.Env{"SHIM_WORKDIR": dir}).Client().Talk(agent).Say(prompt, rig.Args{"permission": "read"})
		ours := d.seen(r)

		arguments := map[string][]string{"claude": {"-p"}, "codex": {"exec", "--skip-git-repo-check"}, "gemini": {"-p"}}[agent]
		bare := exec.Command(filepath.Join(rig.CLIDir(t), agent), append(arguments, prompt+" Bare.")...)
		bare.Dir = dir
		bare.Env = r.Env.With(rig.Env{
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_CLI_TRUST_WORKSPACE": "true",
		}).List()
		rig.Run(t, bare).Want(t, 0)
		rig.Contains(t, lastRequest(t, r).Prompt(), "Bare.")
		theirs := d.seen(r)
		rig.Contains(t, strings.Join(theirs, "\n"), "header blue", "~/."+agent+"/skills/", "~/."+agent+"/agents/", "REPO/")

		check := func(sign string, places, others []string) {
			for _, place := range places {
				name := sign + strings.Replace(place, below, "BELOW", 1)
				isListed := slices.ContainsFunc(differences, func(known difference) bool {
					return known.agent == agent && regexp.MustCompile(known.files).MatchString(name) &&
						strings.Contains(strings.Join(strings.Fields(string(docs)), " "), known.documented)
				})
				if !slices.Contains(others, place) && !isListed {
					t.Errorf("the docs do not list this difference from the bare CLI: %s%s", sign, place)
				}
			}
		}
		check("+", ours, theirs)
		check("-", theirs, ours)
	})
}
