package testenv

import (
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Git runs git in dir without any of this machine's config, and returns its trimmed output. It fails the test if git fails.
func Git(t T, dir string, args ...string) string {
	t.Helper()
	config := []string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"}
	cmd := exec.Command("git", append(config, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// Commit writes the files to dir and commits everything there, even ignored files. It returns the commit's hash.
// If dir is not a repository yet, it becomes one with the branch main.
func Commit(t T, dir string, files map[string]string) string {
	t.Helper()
	for name, content := range files {
		Write(t, filepath.Join(dir, name), content)
	}
	Git(t, dir, "init", "-q", "-b", "main")
	Git(t, dir, "add", "-A", "-f")
	Git(t, dir, "commit", "-q", "-m", "a commit")
	return Git(t, dir, "rev-parse", "HEAD")
}

// GitServer serves the repositories under a folder over HTTP, for fetching and pushing.
func GitServer(t T, root string) http.Handler {
	git, err := exec.LookPath("git")
	Must(t, err)
	return &cgi.Handler{
		Path: git,
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	}
}
