package launcher

import (
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func TestTheViewChangesOnlyWithWhatACLIReadsAtItsStart(t *testing.T) {
	keyFor := func(about agent.Description) Key {
		about.Instructions = []string{"AGENTS.md"}
		return Key{Launcher: &Launcher{Agent: about, Settings: &config.Settings{LeaveOut: config.List{"node_modules"}}}}
	}
	plain := keyFor(agent.Description{})
	listing := keyFor(agent.Description{ListsFiles: true})
	trusted := plain
	trusted.Trusted = true
	several := plain
	several.folders = "docs\n"
	for _, test := range []struct {
		key     Key
		written string
		changes bool
	}{
		{plain, "main.go", false},
		{plain, "new.go", false},
		{plain, "AGENTS.md", true},
		{plain, "docs/house style.md", true},
		{plain, "docs/missing.md", true},
		{plain, "docs/AGENTS.md", false},
		{several, "docs/AGENTS.md", true},
		{listing, "main.go", false},
		{listing, "docs/new.md", true},
		{listing, "node_modules/new.js", false},
		{trusted, "main.go", true},
		{keyFor(agent.Description{Foreign: true}), "main.go", true},
	} {
		dir := t.TempDir()
		for name, content := range map[string]string{
			"AGENTS.md":           `See @docs/house\ style.md#names and @../outside.md`,
			"docs/house style.md": "@missing.md @../AGENTS.md",
			"main.go":             "",
			"node_modules/old.js": "",
		} {
			testenv.Write(t, filepath.Join(dir, name), content)
		}
		before := test.key.View(dir, []string{"first"})
		testenv.Write(t, filepath.Join(dir, test.written), "new")
		if changed := test.key.View(dir, []string{"second"}) != before; changed != test.changes {
			t.Errorf("a commit of %s changes the view of %+v: %v, want %v", test.written, test.key.Launcher.Agent, changed, test.changes)
		}
	}
}
