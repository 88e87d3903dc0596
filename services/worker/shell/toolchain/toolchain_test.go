package toolchain

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestGoIsAskedForItsRegistriesAndAskedAgainAfterAChange(t *testing.T) {
	program, err := exec.LookPath("go")
	testenv.Must(t, err)
	programs := testenv.Dir(t)
	testenv.Must(t, os.Symlink(program, filepath.Join(programs, "go")))
	home := testenv.Dir(t)
	testenv.Write(t, filepath.Join(home, ".config/go/telemetry/mode"), "off") // Otherwise Go goes on writing there.
	asker := &Asker{Machine: Machine{Env: map[string]string{"HOME": home, "PATH": programs}}}
	for _, c := range [][2]string{
		{"GOPROXY=https://me:pw@a.test/go|http://localhost:3000,direct\nGOSUMDB=sums.test+key\n", "[a.test localhost:3000 sums.test]"},
		{"GOPROXY=off\nGOSUMDB=off\n", "[]"},
	} {
		testenv.Write(t, asker.Machine.goEnvFile(), c[0])
		if got := fmt.Sprint(asker.Machine.Registries(asker.Ask(t.Context()))); got != c[1] {
			t.Errorf("with %q the registries are %s, want %s", c[0], got, c[1])
		}
	}
	caches := asker.Machine.Caches(asker.Ask(t.Context()))
	if !slices.Contains(caches, Cache{"go", filepath.Join(home, "go"), "GOPATH"}) ||
		slices.ContainsFunc(caches, func(c Cache) bool { return c.Name == "go-modules" }) {
		t.Errorf("the caches are %v, want GOPATH's and none inside it", caches)
	}
}

func TestOtherToolsRegistriesComeFromTheirSettings(t *testing.T) {
	for _, c := range []struct{ program, file, settings, want string }{
		{"cargo", "", "", "[index.crates.io static.crates.io]"},
		{"cargo", ".cargo/config.toml", "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = 'sparse+https://m.test/'",
			"[m.test]"},
		{"java", ".m2/settings.xml", `<settings xmlns="http://xml.test"
			><!-- https://old.test --><mirrorOf>*</mirrorOf><url>https://m.test:8081/a</url>`, "[m.test:8081]"},
		{"yarn", ".yarnrc", "\ufeff# https://docs.test\r\nregistry \"https://m.test\"\r\nhttps-proxy \"http://proxy.test\"\r\n",
			"[m.test]"},
		{"other", ".yarnrc", `registry "https://m.test"`, "[]"},
	} {
		home := testenv.Dir(t)
		testenv.Must(t, os.WriteFile(filepath.Join(home, c.program), nil, 0o755))
		if c.file != "" {
			testenv.Write(t, filepath.Join(home, c.file), c.settings)
		}
		if got := fmt.Sprint(Machine{Env: map[string]string{"HOME": home, "PATH": home}}.Registries(Answers{})); got != c.want {
			t.Errorf("%s with %q has %s, want %s", c.program, c.settings, got, c.want)
		}
	}
}
