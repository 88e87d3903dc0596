package gemini

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// moreFolders returns those beside the working directory that the CLI's own tools may enter. They read there without asking,
// so a folder that holds something hidden is left out.
func moreFolders(launch agent.Launch) []string {
	if launch.Shell == nil {
		return nil
	}
	var folders []string
	for _, dir := range append([]string{launch.Rules.Top}, launch.Rules.Write...) {
		holdsHidden := slices.ContainsFunc(launch.Rules.Hide, func(hidden string) bool { return config.Contains(dir, hidden) })
		isCovered := config.Contains(launch.Dir, dir) || config.ContainsAny(folders, dir)
		if dir != "" && agent.IsDir(dir) && filepath.Base(dir) != ".git" && !holdsHidden && !isCovered {
			folders = append(folders, dir)
		}
	}
	return folders
}

// reportRefusedPaths emits a denial for each call that named a file outside the CLI's folders. The CLI refuses such a call
// by itself, and tells only the model.
func reportRefusedPaths(launch agent.Launch, recorded replies, emit func(job.Event)) {
	if launch.Unrestricted() {
		return
	}
	allowed := append(moreFolders(launch), launch.Dir, launch.Home)
	for _, reply := range recorded {
		for _, call := range reply.calls {
			path := pathOf(call, launch.Dir)
			if path == "" || config.ContainsAny(allowed, path) {
				continue
			}
			emit(job.Event{Kind: job.EventDenial, Tool: call.Name, Text: path})
			if launch.Shell == nil {
				continue
			}
			// These are called for the advice that they give the caller.
			if call.Name == "write_file" || call.Name == "replace" {
				_ = launch.Shell.CheckWrite(path)
			} else {
				_ = launch.Shell.CheckRead(path)
			}
		}
	}
}

// pathOf returns the real path that a call of one of the CLI's tools for files names, or "".
func pathOf(call function, dir string) string {
	if !slices.Contains([]string{"read_file", "write_file", "replace", "list_directory", "glob", "grep_search"}, call.Name) {
		return ""
	}
	var args struct {
		File string `json:"file_path"`
		Dir  string `json:"dir_path"`
	}
	_ = json.Unmarshal(call.Args, &args) // The CLI has refused malformed ones for that.
	path := cmp.Or(args.File, args.Dir, ".")
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return config.RealPath(path)
}
