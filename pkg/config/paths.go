package config

import (
	"cmp"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/adrg/xdg"
)

// StateDir returns the folder that no agent may read. It holds the owner's token, and by default the embedded store.
func (s *Settings) StateDir() string { return filepath.Join(s.DataDir, "state") }

// TokenFile returns the file that holds the owner's token when SHIM_TOKEN is not set.
func (s *Settings) TokenFile() string { return filepath.Join(s.StateDir(), "token") }

// WorkersDir returns the folder that holds the worker directories.
func (s *Settings) WorkersDir() string { return filepath.Join(s.DataDir, "workers") }

// CachesDir returns the folder of the build and package caches that agents' commands fill under IsolateUser.
func (s *Settings) CachesDir() string { return filepath.Join(s.DataDir, "caches") }

// LogToStdout is the value of SHIM_LOG_DIR that sends the audit log to stdout.
const LogToStdout = "-"

// AuditDir returns the folder of the audit log, or LogToStdout.
func (s *Settings) AuditDir() string { return cmp.Or(s.LogDir, filepath.Join(s.DataDir, "logs")) }

// StoreFile returns the path of the embedded store. A SHIM_STATE_FILE that holds JSON belongs to cc-codex-a2a-shim,
// so our store goes beside it.
func (s *Settings) StoreFile() string {
	switch {
	case s.StateFile == "":
		return filepath.Join(s.StateDir(), "store.db")
	case strings.EqualFold(filepath.Ext(s.StateFile), ".json") || startsLikeJSON(s.StateFile):
		return s.StateFile + ".agentshim.db"
	}
	return s.StateFile
}

// BusDir returns the folder of the embedded NATS. It lies beside the store, because neither is of use without the other.
func (s *Settings) BusDir() string { return s.StoreFile() + ".nats" }

// SecretPaths returns the files and folders that agents must not read.
func (s *Settings) SecretPaths() []string {
	paths := append(slices.Clone(s.SecretFiles), s.StateDir())
	if s.StateFile != "" {
		paths = append(paths, s.StoreFile(), s.StoreFile()+".journal", s.StoreFile()+".snapshot", s.BusDir())
	}
	return paths
}

func startsLikeJSON(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 16)) // A file that cannot be read does not count as JSON.
	return strings.HasPrefix(strings.TrimLeft(string(start), "\ufeff \t\r\n"), "{")
}

// Contains reports whether path is dir or lies under it. Both must be absolute and free of links.
func Contains(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// ContainsAny reports whether Contains holds for one of the folders.
func ContainsAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Contains(dir, path) })
}

// RealPath resolves the symbolic links in as much of path as exists.
func RealPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(RealPath(parent), filepath.Base(path))
	}
	return path
}

// RealPaths leaves out what is not an absolute path, such as an unset variable's value.
func RealPaths(paths []string) []string {
	var resolved []string
	for _, path := range paths {
		if filepath.IsAbs(path) {
			resolved = append(resolved, RealPath(path))
		}
	}
	return resolved
}

// Home returns the user's home folder.
func (s *Settings) Home() string { return cmp.Or(s.Env["HOME"], s.Env["USERPROFILE"], xdg.Home) }

// ExpandHome replaces a leading "~" in a path. An MCP client's config file has no shell to do that.
func (s *Settings) ExpandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(s.Home(), path[1:])
	}
	return path
}

// makePathsAbsolute expands and resolves every setting that is a path.
func (s *Settings) makePathsAbsolute() error {
	paths := []*string{&s.DataDir, &s.StateFile, &s.Workdir, &s.NATSCredentials, &s.NATSCA, &s.AgentsFile, &s.CallersFile}
	if s.LogDir != LogToStdout {
		paths = append(paths, &s.LogDir)
	}
	for _, list := range [][]string{s.ReadPaths, s.WritePaths, s.SecretFiles} {
		for i := range list {
			paths = append(paths, &list[i])
		}
	}
	for _, path := range paths {
		if *path == "" {
			continue
		}
		absolute, err := filepath.Abs(s.ExpandHome(*path))
		if err != nil {
			return err
		}
		*path = absolute
	}
	return nil
}

// WithAbsolutePaths returns a copy of env that means the same in a process with another working directory.
func (s *Settings) WithAbsolutePaths(env map[string]string) map[string]string {
	env = maps.Clone(env)
	env["SHIM_AGENTS_FILE"] = s.AgentsFile
	env["SHIM_WORKDIR"] = s.Workdir
	env["SHIM_LOG_DIR"] = s.LogDir
	env["SHIM_READ_PATHS"] = strings.Join(s.ReadPaths, ",")
	env["SHIM_WRITE_PATHS"] = strings.Join(s.WritePaths, ",")
	for _, agent := range s.Agents() {
		// A bare name is looked up on PATH, and must stay as it is.
		if program := s.ForAgent(agent, "BIN"); program != "" && filepath.Base(program) != program {
			env[AgentVariable(agent, "BIN")], _ = filepath.Abs(s.ExpandHome(program)) // The working directory is known by now.
		}
	}
	return env
}
