package gitcmd

import (
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/process"
)

// These are the name of git-lfs's filter, and the command that runs it.
const (
	LFSFilter  = "lfs"
	LFSCommand = "git-lfs filter-process"
)

// HasLFS reports whether git-lfs is installed.
func HasLFS(settings *config.Settings) bool {
	_, err := process.Find("git-lfs", settings.Env["PATH"])
	return err == nil
}

// WithLFSFilter returns a runner that turns LFS files into pointers and back.
func (r Runner) WithLFSFilter() Runner {
	return r.Set("filter.lfs.process", LFSCommand).Set("filter.lfs.required", "true")
}
