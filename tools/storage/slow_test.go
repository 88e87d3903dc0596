package storage_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/internal/storage"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/tools/rig"
)

// limitMB is the most memory that a process may take, however much is stored.
const limitMB = 200

var largeMB = flag.Int64("storage.mb", 512, "the size of the blob that TestSlowALargeBlob… moves, in MiB")

// withBlobs opens a deployment in this process.
func withBlobs(t *testing.T, env rig.Env, use func(blob.Store)) {
	settings, err := config.Load(env)
	testenv.Must(t, err)
	shared, err := storage.Open(t.Context(), settings)
	testenv.Must(t, err)
	defer shared.Close()
	use(shared.Blobs)
}

// runInLittleMemory runs a command that has no NATS of its own, whose cache would count too.
func runInLittleMemory(t *testing.T, r *rig.Rig, env rig.Env, args ...string) {
	cmd := r.Command(env, args...)
	start := time.Now()
	rig.Run(t, cmd).Want(t, 0)
	peakMB := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
	t.Logf("%s took %v and %d MiB", args[0], time.Since(start), peakMB)
	if peakMB > limitMB {
		t.Errorf("%s took %d MiB, want at most %d", args[0], peakMB, limitMB)
	}
}

func TestSlowALargeBlobIsMovedBackedUpAndRestoredInLittleMemory(t *testing.T) {
	server := rig.S3(t)
	source := newRig(t).Split()
	var ref *blob.Ref
	withBlobs(t, source.Env, func(blobs blob.Store) {
		writer := blobs.Create(t.Context(), "owner")
		_, err := io.CopyN(writer, rand.NewChaCha8([32]byte{}), *largeMB<<20)
		testenv.Must(t, err)
		ref, err = writer.Finish()
		testenv.Must(t, err)
	})
	server.WaitUntilWarm()
	inBucket := server.Env("large")
	file := filepath.Join(testenv.Dir(t), "backup")
	runInLittleMemory(t, source, inBucket, "storage", "move")
	runInLittleMemory(t, source, inBucket, "backup", file)

	target := newRig(t).Split()
	runInLittleMemory(t, target, nil, "restore", file)
	withBlobs(t, target.Env, func(blobs blob.Store) {
		_, err := io.Copy(io.Discard, blob.NewReader(t.Context(), blobs, ref))
		testenv.Must(t, err)
	})
}

func TestSlowAGatewayReadsLargeWorkspacesFromABucketInLittleMemory(t *testing.T) {
	const exports = 8
	r := newRig(t).Split()
	r.Env = r.Env.With(rig.S3(t).Env("gateway"))
	gateway := r.Gateway()
	r.Worker("claude")
	talk := gateway.Client().Talk("claude", full)
	talk.Say("[[shell head -c 100M /dev/urandom > noise]]", rig.Args{"wait_s": 300})

	id := fmt.Sprint(talk.Args["context_id"])
	var exporting errgroup.Group
	for range exports {
		export := r.Command(rig.Env{"SHIM_URL": gateway.URL}, "sessions", "export", id, "--agent", "claude")
		export.Stdout = io.Discard
		exporting.Go(export.Run)
	}
	testenv.Must(t, exporting.Wait())
	peak := rig.Shell(t, "awk", "/VmHWM/ { print $2 }", fmt.Sprintf("/proc/%d/status", gateway.PID()))
	peakKB, err := strconv.Atoi(strings.TrimSpace(peak))
	testenv.Must(t, err)
	t.Logf("the gateway took %d MiB", peakKB>>10)
	if peakKB>>10 > limitMB {
		t.Errorf("want at most %d MiB", limitMB)
	}
}

func TestSlowAClusterOfNATSTakesARestoreAndGivesABackup(t *testing.T) {
	single := newRig(t)
	serve := single.Serve()
	talk := serve.Client().Talk("claude")
	talk.Say("[[note a]]")
	first := filepath.Join(testenv.Dir(t), "backup")
	single.Run(nil, "backup", first).Want(t, 0)

	clustered := newRig(t)
	_, clustered.Env["SHIM_REDIS_URL"] = testenv.Redis(t)
	clustered.Env["SHIM_NATS_URL"] = "nats://agentshim:" + testenv.Password + "@" + testenv.NATSCluster(t)[0].Address
	clustered.Env["SHIM_NATS_REPLICAS"] = "3"
	clustered.Gateway().Stop() // It waits until the cluster has a leader.
	clustered.Run(nil, "restore", first).Want(t, 0)
	talk.Via(clustered.Serve().Client()).Say("[[note b]]")
	second := filepath.Join(testenv.Dir(t), "backup")
	clustered.Run(nil, "backup", second).Want(t, 0)

	last := newRig(t)
	last.Run(nil, "restore", second).Want(t, 0)
	talk.Via(last.Serve().Client()).Recalls("a, b")
}

func TestSlowWhatTheReleaseStoredIsMovedBothWaysAndRestored(t *testing.T) {
	r := newRig(t)
	released := r.Serve(r.Released())
	talk := released.Client().Talk("claude", full)
	talk.Say("[[note a]] [[shell echo kept content > kept]]")
	r.Run(nil, "backup").Want(t, 2, "an earlier release of agentshim is running")
	released.Stop()

	bucket := "file://" + testenv.Dir(t)
	r.Run(rig.Env{"SHIM_BLOB_URL": bucket}, "storage", "move").Want(t, 0, "now in "+bucket)
	r.Run(rig.Env{"SHIM_BLOB_FALLBACK_URL": bucket}, "storage", "move").Want(t, 0, "now in NATS")
	file := filepath.Join(testenv.Dir(t), "backup")
	r.Run(nil, "backup", file).Want(t, 0)
	elsewhere := rig.Env{"SHIM_DATA_DIR": testenv.Dir(t)}
	r.Run(elsewhere, "restore", file).Want(t, 0)

	testenv.Must(t, disk.RemoveAll(filepath.Join(released.DataDir, "workers")))
	for _, env := range []rig.Env{nil, elsewhere} {
		talk = talk.Via(r.Serve(env).Client())
		talk.Recalls("a")
		rig.Contains(t, talk.Say("[[shell cat kept]]").Output, "kept content")
	}
}
