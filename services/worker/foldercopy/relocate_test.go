package foldercopy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestOnlyTheWholePathIsReplaced(t *testing.T) {
	m := move{from: "/app", to: "/copy"}
	for text, want := range map[string]string{
		"/app":                              "/copy",
		"{'a': '/app/src', 'b': '/app'}\n":  "{'a': '/copy/src', 'b': '/copy'}\n",
		"file:///app:/app/lib":              "file:///copy:/copy/lib",
		"/app2 /app.old /appé /srv/app/lib": "/app2 /app.old /appé /srv/app/lib",
		"/app/app":                          "/copy/app",
	} {
		if got := m.inText(text, false); got != want {
			t.Errorf("inText(%q) = %q, want %q", text, got, want)
		}
	}
}

// On macOS, the data folder lies in "Application Support".
func TestScriptsStillRunInAPathWithASpace(t *testing.T) {
	dir := filepath.Join(testenv.Dir(t), "a b")
	m := move{from: "/app", to: dir}
	for name, script := range map[string]string{
		"python":   "#!/bin/sh\nprintf '%s\\n' \"$@\"\n",
		"pytest":   m.inText("#!/app/python -E\nimport pytest\n", false),
		"activate": m.inText("A=/app/env\nB=\"/app/env\"\nC='/app/env'\n", true),
	} {
		testenv.Write(t, filepath.Join(dir, name), script)
		testenv.Must(t, os.Chmod(filepath.Join(dir, name), 0o755))
	}
	shell := exec.Command("sh", "-ec", `./pytest -q; . ./activate; printf '%s\n' "$A" "$B" "$C"`)
	shell.Dir = dir
	output, err := shell.CombinedOutput()
	if want := "-E\n./pytest\n-q\n" + strings.Repeat(dir+"/env\n", 3); err != nil || string(output) != want {
		t.Errorf("the scripts printed %q (%v), want %q", output, err, want)
	}
}

func TestALinkLeadsToTheSameFileOrToItsCopy(t *testing.T) {
	testenv.SeedRapid(t)
	root := testenv.Dir(t)
	m := move{from: root + "/app", to: root + "/data/work"}
	files := []string{"app/a", "app/b/c", "app2/a", "lib/a"}
	for _, file := range files {
		testenv.Write(t, filepath.Join(root, file), "")
	}
	rapid.Check(t, func(t *rapid.T) {
		link := rapid.SampledFrom([]string{"link", "b/link", "b/d/link"}).Draw(t, "link")
		file := filepath.Join(root, rapid.SampledFrom(files).Draw(t, "file"))
		fromRoot, _ := filepath.Rel(root, file)
		shortest, _ := filepath.Rel(filepath.Dir(filepath.Join(m.from, link)), file)
		byWayOfRoot := strings.Repeat("../", strings.Count(link, "/")+1) + fromRoot
		got := m.linkTarget(link, rapid.SampledFrom([]string{file, shortest, byWayOfRoot}).Draw(t, "target"))
		if !filepath.IsAbs(got) {
			got = filepath.Join(m.to, filepath.Dir(link), got)
		}
		if want := strings.Replace(file, m.from+"/", m.to+"/", 1); got != want {
			t.Fatalf("the link leads to %s, want %s", got, want)
		}
	})
}

func FuzzInText(f *testing.F) {
	f.Add("#!/app/bin/python\nimport os\n'/app/src' /app2 /srv/app")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "/new") {
			return
		}
		moved := move{from: "/app", to: "/new"}.inText(text, false)
		if back := strings.ReplaceAll(moved, "/new", "/app"); back != text && !strings.HasPrefix(text, "#!/app") {
			t.Errorf("inText(%q) = %q, which differs by more than the path", text, moved)
		}
	})
}

func FuzzParseAlternates(f *testing.F) {
	f.Add("# a comment\n../lender/objects\n\"/a\\tb\"\n")
	f.Fuzz(func(t *testing.T, content string) {
		paths := parseAlternates(content)
		if len(paths) > strings.Count(content, "\n")+1 || slices.Contains(paths, "") {
			t.Errorf("parseAlternates(%q) = %q", content, paths)
		}
	})
}
