package upgrade_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/tools/rig"
)

// These are the parts of a folder of stored data. The remote repositories are kept with it, since conversations have pushed there.
const (
	remotesFolder = "remotes"
	serveFolder   = "serve"
	natsFolder    = "jetstream"
	redisFile     = "redis.json"
	storeFile     = serveFolder + "/state/store.db"
	journalFile   = storeFile + ".journal"
)

// repoURL is stored in conversations, so it cannot have a port that changes. git reaches it through newRig's proxy.
const repoURL = "http://git.test/team/app"

func repoDir(dir string) string { return filepath.Join(dir, remotesFolder, "team", "app") }

// newRig returns a rig whose git server has the remotes in dir, and whose jobs never get too old.
func newRig(t *testing.T, dir string) *rig.Rig {
	proxy := httptest.NewServer(testenv.GitServer(t, filepath.Join(dir, remotesFolder)))
	t.Cleanup(proxy.Close)
	century := strconv.FormatInt(100*365*24*3600, 10)
	r := rig.New(t).StandIn()
	r.Env = r.Env.With(rig.Env{
		"SHIM_ISOLATION":     "context",
		"SHIM_PERMISSION":    "full",
		"SHIM_LOG_DIR":       testenv.Dir(t),
		"SHIM_KEEP_JOBS_S":   century,
		"SHIM_QUEUE_S":       century,
		"SHIM_ALLOWED_REPOS": "http://git.test/team/",
		"http_proxy":         proxy.URL,
		"no_proxy":           "127.0.0.1",
	})
	return r
}

// deployment is the processes of agentshim that work on one set of stored data.
type deployment interface {
	// start starts them with more settings, and returns the one that answers calls.
	start(env rig.Env) *rig.Service
	stop()
	// loseWorkerDisk makes the next turns begin from what is stored, without any cached folder.
	loseWorkerDisk()
}

// serve is one `agentshim serve`.
type serve struct {
	rig     *rig.Rig
	dataDir string
	service *rig.Service
}

func openServe(r *rig.Rig, dir string) deployment {
	return &serve{rig: r, dataDir: filepath.Join(dir, serveFolder)}
}

func (s *serve) start(env rig.Env) *rig.Service {
	s.service = s.rig.Serve(env, rig.Env{"SHIM_DATA_DIR": s.dataDir})
	return s.service
}

func (s *serve) stop() { rig.Equal(s.rig.T, s.service.Stop(), 0) }

func (s *serve) loseWorkerDisk() {
	testenv.Must(s.rig.T, disk.RemoveAll(filepath.Join(s.dataDir, "workers")))
}

func writeStoppedServe(t *testing.T, dir string) {
	r := newRig(t, dir)
	d := openServe(r, dir)
	makeHistory(t, d.start(r.Released()).Client(), dir)
	d.stop()
}

func writeKilledServe(t *testing.T, dir string) {
	r := newRig(t, dir)
	service := openServe(r, dir).start(r.Released())
	client := service.Client()
	makeHistory(t, client, dir)
	leaveUnfinishedJobs(t, client)
	service.Kill()
	journal, err := os.Stat(filepath.Join(dir, journalFile))
	testenv.Must(t, err)
	if journal.Size() == 0 {
		t.Fatal("the kill came too late: the release had already moved its last commits out of the journal")
	}
}

// split is a gateway and a worker on Redis and NATS.
type split struct {
	rig             *rig.Rig
	gateway, worker *rig.Service
}

func openRedisAndNATS(r *rig.Rig, dir string) deployment {
	r.Split()
	restoreRedis(r, filepath.Join(dir, redisFile))
	r.NATS.Stop()
	rig.Shell(r.T, "cp", "-a", filepath.Join(dir, natsFolder), natsDir(r))
	r.NATS.Start()
	return &split{rig: r}
}

// natsDir returns the folder in which the rig's NATS has its configuration and its data.
func natsDir(r *rig.Rig) string { return filepath.Dir(r.NATS.Args[len(r.NATS.Args)-1]) }

func (s *split) start(env rig.Env) *rig.Service {
	s.gateway = s.rig.Gateway(env)
	s.worker = s.rig.Worker("claude", env)
	return s.gateway
}

func (s *split) stop() {
	rig.Equal(s.rig.T, s.worker.Stop(), 0)
	rig.Equal(s.rig.T, s.gateway.Stop(), 0)
}

func (s *split) loseWorkerDisk() { s.worker.LoseDisk() }

func writeRedisAndNATS(t *testing.T, dir string) {
	r := newRig(t, dir).Split()
	d := &split{rig: r}
	makeHistory(t, d.start(r.Released()).Client(), dir)
	d.stop()
	dumpRedis(r, filepath.Join(dir, redisFile))
	r.NATS.Stop()
	rig.Shell(t, "cp", "-a", filepath.Join(natsDir(r), natsFolder), dir)
}
