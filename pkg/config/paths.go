package config

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// StateDir holds what no agent may read: the owner's token, and by default the embedded store.
func (s *Settings) StateDir() string { return filepath.Join(s.DataDir, "state") }

// TokenFile holds the owner's token when SHIM_TOKEN is not set.
func (s *Settings) TokenFile() string { return filepath.Join(s.StateDir(), "token") }

// WorkersDir holds the workers' folders.
func (s *Settings) WorkersDir() string { return filepath.Join(s.DataDir, "workers") }

// LogToStdout as SHIM_LOG_DIR sends the audit log to stdout.
const LogToStdout = "-"

// AuditDir holds the audit log, unless it is LogToStdout.
func (s *Settings) AuditDir() string { return cmp.Or(s.LogDir, filepath.Join(s.DataDir, "logs")) }

// StoreFile is the embedded store. A SHIM_STATE_FILE that is JSON belongs to cc-codex-a2a-shim,
// so ours goes beside it.
func (s *Settings) StoreFile() string {
	switch {
	case s.StateFile == "":
		return filepath.Join(s.StateDir(), "store.db")
	case strings.EqualFold(filepath.Ext(s.StateFile), ".json") || startsLikeJSON(s.StateFile):
		return s.StateFile + ".agentshim.db"
	}
	return s.StateFile
}

// BusDir holds the embedded NATS's files. It lies beside the store, since each needs the other.
func (s *Settings) BusDir() string { return s.StoreFile() + ".nats" }

// SecretPaths are the files and folders that agents are kept from.
func (s *Settings) SecretPaths() []string {
	paths := append(slices.Clone(s.SecretFiles), s.StateDir())
	if s.StateFile != "" {
		paths = append(paths, s.StoreFile(), s.StoreFile()+".journal", s.BusDir())
	}
	return paths
}

func startsLikeJSON(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 16)) // what cannot be read is not JSON
	return strings.HasPrefix(strings.TrimLeft(string(start), "\ufeff \t\r\n"), "{")
}

// Contains reports whether path is dir or lies under it. Both must be absolute and free of links.
func Contains(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// RealPath follows the links in as much of path as exists.
func RealPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(RealPath(parent), filepath.Base(path))
	}
	return path
}
