//go:build unix

package guidance

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestARepositorysImportsAndLinksStayInsideIt(t *testing.T) {
	home := testenv.Dir(t)
	top := filepath.Join(home, "repo")
	for name, content := range map[string]string{
		"outside.md":        "outside",
		"repo/docs/a b.md":  "\ufeffa\r\n@../CLAUDE.md @deep.md#part",
		"repo/docs/deep.md": "deep", "repo/code.md": "code", "repo/token": "token", "repo/.git/config": "config", "repo/image": "\x00",
		"repo/CLAUDE.md": "@docs/a\\ b.md @../outside.md @~/outside.md @" + home + "/outside.md @link.md @folder/outside.md\n" +
			"@pipe @token @.git/config @image me@code.md `see @code.md`\n```\n@code.md\n```\n",
	} {
		testenv.Write(t, filepath.Join(home, name), content)
	}
	testenv.Must(t, os.Symlink("../outside.md", filepath.Join(top, "link.md")))
	testenv.Must(t, os.Symlink(home, filepath.Join(top, "folder")))
	testenv.Must(t, os.Symlink("CLAUDE.md", filepath.Join(top, "AGENTS.md")))
	testenv.Must(t, syscall.Mkfifo(filepath.Join(top, "pipe"), 0o600))
	read := func(source Source) (names []string) {
		for _, document := range source.Instructions(top+"/CLAUDE.md", top+"/AGENTS.md", top+"/link.md") {
			names = append(names, strings.TrimPrefix(document.Path, home+"/"))
		}
		return names
	}
	inside := []string{"repo/CLAUDE.md", "repo/docs/a b.md", "repo/docs/deep.md"}
	if diff := cmp.Diff(inside, read(Source{Within: top, Home: home, Hidden: []string{top + "/token"}})); diff != "" {
		t.Errorf("as a repository's (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(append(inside, "outside.md", "repo/token", "repo/.git/config"), read(Source{Home: home})); diff != "" {
		t.Errorf("as the user's own (-want +got):\n%s", diff)
	}
}

func TestAHeaderKeepsOnlyTheFieldsThatAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"---\nname: a\nhooks:\n  Stop: x\n---\nbody":                     "name: \"a\"\n",
		"---\nname: Use when: asked\ntools: [Read]\nhooks: x\n---\nbody": "name: \"Use when: asked\"\ntools: [\"Read\"]\n",
		"---\nname: |\n  a\n  ---\n  hooks: x\n---\nbody":                "name: \"a\\n-\\u002d-\\nhooks: x\"\n",
		"---\n<<: {hooks: x, name: a}\n---\nbody":                        "name: \"a\"\n",
		"\n---\n---\nbody": "",
		"body":             "",
	} {
		header, body := Parse(text)
		if got := (Definition{Header: header, Body: body}).Render("name", "tools"); got != "---\n"+want+"# A copy\n---\nbody" {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func FuzzNoOtherFieldSurvivesInAHeader(f *testing.F) {
	f.Add("---\nname: a ---\nhooks: b\n---\n---\nhooks: c\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		header, body := Parse(text)
		rendered := Definition{Header: header, Body: body}.Render("name")
		// This is how Claude Code finds the header's end.
		written, _, _ := strings.Cut(strings.TrimPrefix(rendered, "---\n"), "---")
		var again map[string]any
		_ = yaml.Unmarshal([]byte(written), &again)
		delete(again, "name")
		if len(again) > 0 || strings.Count(written, "\n") > 2 || !strings.HasSuffix(written, "# A copy\n") {
			t.Errorf("%q became %q", text, rendered)
		}
	})
}

func TestASkillsCommandsBecomeText(t *testing.T) {
	got := WithoutCommands("Diff: !`git diff`\n```!\nmake\n```\nUse `vec!` and `b`.")
	if want := "Diff: the output of `git diff`, which you can run\nRun this:\n```sh\nmake\n```\nUse `vec!` and `b`."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheChosenImportsAreEscaped(t *testing.T) {
	got := EscapeImports("@a @b\u00a0@a me@a\n@a\\ b", func(target string) bool { return slices.Contains([]string{"a", `a\ b`}, target) })
	if want := "\\@a @b\u00a0\\@a me@a\n\\@a\\ b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
