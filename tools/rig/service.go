package rig

import (
	"cmp"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
)

// startTime is long because a worker that runs as root first scans the system's programs, which is slow on a disk that is cold.
const startTime = 2 * time.Minute

// Service is a running agentshim.
type Service struct {
	*testenv.Server
	rig *Rig
	// URL has no path.
	URL     string
	DataDir string
}

// Serve starts `agentshim serve`.
func (r *Rig) Serve(env ...Env) *Service { return r.start("serve", r.Env.With(env...)) }

// Gateway starts `agentshim gateway`.
func (r *Rig) Gateway(env ...Env) *Service { return r.start("gateway", r.Env.With(env...)) }

// Worker starts `agentshim worker` on a disk of its own.
func (r *Rig) Worker(agent string, env ...Env) *Service {
	s := r.launchWorker(agent, env)
	s.WaitReady()
	return s
}

// OrdinaryWorker is Worker as the images run it. It sees itself, and the files of the user who runs the tests, as the user 65532.
func (r *Rig) OrdinaryWorker(agent string, env ...Env) *Service {
	s := r.launchWorker(agent, env, "unshare", "--map-user=65532", "--map-group=65532")
	s.WaitReady()
	return s
}

// UnreadyWorker starts a worker, and waits until its readiness probe fails with those words.
func (r *Rig) UnreadyWorker(agent, cause string, env ...Env) *Service {
	r.T.Helper()
	s := r.launchWorker(agent, env)
	s.WaitUnready(cause)
	return s
}

func (r *Rig) launchWorker(agent string, env []Env, wrapper ...string) *Service {
	return r.launch("worker", r.Env.With(Env{"SHIM_AGENT": agent, "SHIM_DATA_DIR": testenv.Dir(r.T)}).With(env...), wrapper...)
}

func (r *Rig) start(command string, env Env) *Service {
	r.T.Helper()
	s := r.launch(command, env)
	s.WaitReady()
	return s
}

func (r *Rig) launch(command string, env Env, wrapper ...string) *Service {
	r.T.Helper()
	env["SHIM_LISTEN"] = cmp.Or(env["SHIM_LISTEN"], testenv.FreeAddress())
	address := strings.Replace(env["SHIM_LISTEN"], "0.0.0.0", "127.0.0.1", 1)
	s := &Service{rig: r, URL: "http://" + address, DataDir: dataDir(env["SHIM_DATA_DIR"], env["HOME"])}
	for _, dir := range []string{env["HOME"], env["SHIM_DATA_DIR"]} {
		if r.User != nil && dir != "" {
			testenv.Must(r.T, os.Chown(dir, int(r.User.Uid), int(r.User.Gid)))
		}
	}
	line := slices.Concat(wrapper, []string{cmp.Or(env[binaryVariable], Binary(r.T)), command})
	s.Server = testenv.Start(r.T, testenv.Server{User: r.User, Address: address, Path: line[0], Args: line[1:], Env: env.List()})
	return s
}

// dataDir returns the data folder of a process with that SHIM_DATA_DIR and that HOME.
func dataDir(setting, home string) string {
	return cmp.Or(setting, filepath.Join(home, ".local/share/agentshim"))
}

// Start restarts a service that was stopped or killed.
func (s *Service) Start() {
	s.Server.Start()
	s.WaitReady()
}

// LoseDisk deletes a dead service's data folder. It retries, because the service's CLIs may write there until they have ended too.
func (s *Service) LoseDisk() {
	testenv.Eventually(s.rig.T, 10*time.Second, "the data folder is gone", func() bool { return disk.RemoveAll(s.DataDir) == nil })
}

// WaitUnready waits until the readiness probe fails with those words.
func (s *Service) WaitUnready(cause string) {
	s.rig.T.Helper()
	testenv.Eventually(s.rig.T, startTime, "agentshim is not ready, and says "+cause, func() bool {
		response, err := http.Get(s.URL + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.StatusCode == http.StatusServiceUnavailable && strings.Contains(string(body), cause)
	})
}

// WaitReady waits until the readiness probe passes.
func (s *Service) WaitReady() {
	s.rig.T.Helper()
	testenv.Eventually(s.rig.T, startTime, "agentshim is ready", func() bool {
		response, err := http.Get(s.URL + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}
