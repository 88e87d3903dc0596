package claude

import (
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/process"
)

// mountPoints are all files, also those that stand in for folders.
func mountPoints(dir string) (points []process.MountPoint) {
	for folder, names := range map[string][]string{
		dir: {".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile", ".ripgreprc", ".vscode", ".zprofile", ".zshrc"},
		filepath.Join(dir, configDir): {
			"agents", "commands", "hooks", "launch.json", "loop.md", "output-styles", "routines",
			"scheduled_tasks.json", "settings.json", "settings.local.json", "skills", "workflows",
		},
		git.CommonDir(dir): {"config.lock"},
	} {
		for _, name := range names {
			points = append(points, process.MountPoint{Path: filepath.Join(folder, name)})
		}
	}
	return points
}
