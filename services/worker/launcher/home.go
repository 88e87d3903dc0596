package launcher

import (
	"context"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// furnish runs before each start. It gives a home that lacks them the files that the CLI would be
// slow to make, if those are at hand.
func (l *Launcher) furnish(launch agent.Launch) error {
	maker, ok := l.adapter.(agent.HomeMaker)
	if !ok {
		return nil
	}
	now, cancel := context.WithCancel(l.lifetime)
	cancel()
	files, err := l.home.run(l, maker.MakeHome).wait(now)
	if err != nil {
		return nil // the CLI makes them itself
	}
	for name := range files {
		if agent.Exists(filepath.Join(launch.Home, name)) {
			return nil
		}
	}
	for name, content := range files {
		if err := launch.WriteFile(name, content); err != nil {
			return err
		}
	}
	return nil
}
