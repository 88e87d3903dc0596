package foldercopy

import (
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestAnEditableInstallOutsideTheFolderIsOverridden(t *testing.T) {
	home := testenv.Dir(t)
	app := home + "/app"
	for file, content := range map[string]string{
		"conda/lib/python3.12/site-packages/app.pth":                                 app + "/src\nimport os\n" + home + "/other\n",
		".pyenv/versions/3.11/lib/python3.11/site-packages/__editable___a_finder.py": "MAPPING = {'word': '" + app + "/py/word'}\n",
		"app/.venv/lib/python3.12/site-packages/app.pth":                             app + "/copied\n",
	} {
		testenv.Write(t, filepath.Join(home, file), content)
	}
	env := map[string]string{"PATH": app + "/.venv/bin:" + home + "/conda/bin:" + home + "/.pyenv/shims", "PYTHONPATH": "/own"}
	PreferCopy(env, app, "/work")
	if want := "/own:/work/py:/work/src"; env["PYTHONPATH"] != want {
		t.Errorf("PYTHONPATH is %s, want %s", env["PYTHONPATH"], want)
	}
}

func TestAnActivatedEnvironmentIsTheCopys(t *testing.T) {
	app := testenv.Dir(t)
	work := testenv.Dir(t)
	testenv.Write(t, work+"/.venv/bin/python", "")
	env := map[string]string{"PATH": app + "/.venv/bin:" + app + "/not-copied:/bin", "VIRTUAL_ENV": app + "/.venv"}
	PreferCopy(env, app, work)
	if env["PATH"] != work+"/.venv/bin:"+app+"/not-copied:/bin" || env["VIRTUAL_ENV"] != work+"/.venv" {
		t.Errorf("the environment is %v", env)
	}
}

func FuzzParseEditable(f *testing.F) {
	f.Add("/app/src\nimport os\nMAPPING = {'a': '/app/a', 'b': 'b'}\n")
	f.Fuzz(func(t *testing.T, content string) {
		for _, path := range parseEditable(content) {
			if !filepath.IsAbs(path) {
				t.Errorf("parseEditable(%q) has %q", content, path)
			}
		}
	})
}
