package e2e_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/tools/rig"
)

const megabyteOfNoise = "[[shell head -c 1100000 /dev/urandom > noise]]"

func TestACallerAtItsStorageLimitIsRefusedNewWorkUntilItResets(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve(rig.Env{"SHIM_MAX_STORED_MB": "1", "SHIM_CLAUDE_TOKEN": "other"})
	client := serve.Client()
	talk := client.Talk("claude")
	talk.Say(megabyteOfNoise)
	talk.Send("more").Want(t, "failed", "quota_exceeded")
	serve.ClientAs("other").Talk("claude").Say("another caller")
	client.Call("reset_session", talk.Args)
	talk.Say("more")
}

func TestAnExpiredConversationSaysSoAndItsBytesAreGone(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve(rig.Env{"SHIM_KEEP_CONTEXTS_S": "0.5", "SHIM_MAX_STORED_MB": "1"})
	client := serve.Client()
	talk := client.Talk("claude")
	turn := talk.Say("[[note old]]" + megabyteOfNoise)
	testenv.Eventually(t, 20*time.Second, "it has gone from the disk", func() bool { return disk.Usage(serve.DataDir) < 1_000_000 })
	rig.Contains(t, client.Call("list_sessions", nil).Text, `"sessions":[]`)
	for range 2 {
		talk.Send("[[recall]]").Want(t, "failed", "session_expired")
	}
	client.Refuses("check_job_status", rig.Args{"job_id": turn.JobID}, "job not found")
	talk.Recalls("nothing", rig.Args{"create_new": true})
}

func TestAWorkersDiskIsABoundedCache(t *testing.T) {
	r, _ := standInRig(t)
	client := r.Split().Gateway().Client()
	worker := r.Worker("claude", rig.Env{"SHIM_DISK_MB": "2", "SHIM_IDLE_S": "0.4"})
	var talks []*rig.Conversation
	for range 4 {
		talks = append(talks, client.Talk("claude"))
		talks[len(talks)-1].Say(megabyteOfNoise)
	}
	testenv.Eventually(t, 10*time.Second, "the disk fits", func() bool { return disk.Usage(worker.DataDir) < 2<<20 })
	rig.Contains(t, talks[0].Say("[[shell wc -c noise]]").Output, "1100000")
}

// This follows docs/storage.md.
func TestABackupRestoresWhole(t *testing.T) {
	r, _ := standInRig(t)
	gateway := r.Split().Gateway()
	worker := r.Worker("claude")
	talk := gateway.Client().Talk("claude")
	talk.Say("[[note saved]] [[shell echo saved > file]]")
	dirs := []string{r.Redis.Args[slices.Index(r.Redis.Args, "--dir")+1], filepath.Dir(r.NATS.Args[1])}
	whileStopped := func(script string) {
		for _, server := range []*testenv.Server{gateway.Server, worker.Server, r.Redis, r.NATS} {
			server.Stop()
		}
		for _, dir := range dirs {
			rig.Shell(t, "sh", "-ec", script, dir)
		}
		r.Redis.Start()
		r.NATS.Start()
		gateway.Start()
		worker.Start()
	}
	whileStopped(`cp -a "$0" "$0.backup"`)
	talk.Say("[[note later]] [[shell echo later > file]]")
	whileStopped(`rm -r "$0"; mv "$0.backup" "$0"`)
	rig.Equal(t, talk.Recalls("saved").Turn, 2)
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "saved")
}
