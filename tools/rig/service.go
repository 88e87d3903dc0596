package rig

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
)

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
	return r.start("worker", r.Env.With(Env{"SHIM_AGENT": agent, "SHIM_DATA_DIR": testenv.Dir(r.T)}).With(env...))
}

func (r *Rig) start(command string, env Env) *Service {
	r.T.Helper()
	env["SHIM_LISTEN"] = cmp.Or(env["SHIM_LISTEN"], testenv.FreeAddress())
	address := strings.Replace(env["SHIM_LISTEN"], "0.0.0.0", "127.0.0.1", 1)
	s := &Service{rig: r, URL: "http://" + address, DataDir: dataDir(env["SHIM_DATA_DIR"], env["HOME"])}
	for _, dir := range []string{env["HOME"], env["SHIM_DATA_DIR"]} {
		if r.User != nil && dir != "" {
			testenv.Must(r.T, os.Chown(dir, int(r.User.Uid), int(r.User.Gid)))
		}
	}
	binary := cmp.Or(env[binaryVariable], Binary(r.T))
	s.Server = testenv.Start(r.T, testenv.Server{User: r.User, Address: address, Path: binary, Args: []string{command}, Env: env.List()})
	s.WaitReady()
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

// WaitReady waits until the readiness probe passes.
func (s *Service) WaitReady() {
	s.rig.T.Helper()
	testenv.Eventually(s.rig.T, 30*time.Second, "agentshim is ready", func() bool {
		response, err := http.Get(s.URL + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}
