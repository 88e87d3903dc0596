package launcher

import (
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// seedHome copies files that the CLI is slow to create, such as Codex's empty databases, into a new home.
// A probe makes them once. Until it has, each CLI makes its own.
func (l *Launcher) seedHome(launch agent.Launch) error {
	maker, ok := l.adapter.(agent.HomeMaker)
	if !ok {
		return nil
	}
	files, err := l.homeProbe.start(l, maker.MakeHome).peek()
	if err != nil {
		return nil
	}
	for name := range files {
		if agent.Exists(filepath.Join(launch.Home, name)) {
			return nil // The home has been used.
		}
	}
	for name, content := range files {
		if err := launch.WriteFile(name, content); err != nil {
			return err
		}
	}
	return nil
}
