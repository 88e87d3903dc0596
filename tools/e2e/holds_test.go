package e2e_test

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// storedMB returns a function that waits until the blob store holds that many whole millions of bytes.
func storedMB(t *testing.T, r *rig.Rig) (await func(megabytes uint64)) {
	stream := bytesStream(t, r)
	return func(megabytes uint64) {
		t.Helper()
		testenv.Eventually(t, 15*time.Second, fmt.Sprintf("%d MB are stored", megabytes), func() bool {
			info, err := stream.Info(t.Context())
			testenv.Must(t, err)
			return info.State.Bytes/1_000_000 == megabytes
		})
	}
}

// addNoise returns a prompt that adds a file which cannot be compressed, and which is in no diff.
func addNoise(name string) string {
	return "[[shell echo 'noise*' > .gitignore; git init -q; head -c 1100000 /dev/urandom > noise-" + name + "]]"
}

func TestForksShareTheirSourcesBytesWhichCountOnceAndGoWithTheLastOfThem(t *testing.T) {
	r, prompts := standInRig(t)
	r.Env["SHIM_MAX_STORED_MB"] = "3"
	client := r.Split().Gateway().Client()
	worker := r.Worker("claude")
	awaitMB := storedMB(t, r)
	talk := func(id string) *rig.Conversation { return client.Talk("claude", rig.Args{"context_id": id}) }
	reset := func(id string) { client.Call("reset_session", rig.Args{"context_id": id}) }

	talk("source").Say("[[note first]] " + addNoise("first"))
	gate := testenv.Dir(t) + "/gate"
	later := talk("source").Go("[[note later]] [[shell until test -e " + gate + "; do sleep 0.02; done]] " + addNoise("later"))
	prompts.waitFor("[[note later]]")
	for _, id := range []string{"a", "b", "c"} {
		talk(id).Recalls("first", rig.Args{"fork_from": "source"})
	}
	talk("last").Say("[[note last]]", rig.Args{"fork_from": "a"})
	awaitMB(1)
	testenv.Write(t, gate, "")
	(<-later).Want(t, "completed", "")
	awaitMB(2)

	for _, id := range []string{"source", "a", "b", "c"} {
		reset(id)
	}
	awaitMB(1)
	worker.Stop()
	worker.LoseDisk()
	worker.Start()
	talk("last").Recalls("first, last")
	rig.Contains(t, talk("last").Say("[[shell wc -c noise*]]").Output, "1100000 noise-first")

	// What only the last fork still holds of its source goes on counting.
	talk("other").Say(addNoise("1") + addNoise("2"))
	talk("other").Send("hi").Want(t, "failed", "quota_exceeded")
	reset("last")
	awaitMB(2)
	talk("other").Say("hi")
}

func TestOnlyAChosenRefsBaseCountsAndAnUnusedBaseIsSwept(t *testing.T) {
	r, _ := standInRig(t)
	dir := testenv.Dir(t)
	noise := make([]byte, 550_000) // a base has it twice: as a file, and as git's object
	rand.Read(noise)
	testenv.Commit(t, dir, map[string]string{"noise": string(noise)})
	testenv.Git(t, dir, "checkout", "-q", "-b", "topic")
	rand.Read(noise)
	testenv.Commit(t, dir, map[string]string{"noise": string(noise)})
	testenv.Git(t, dir, "checkout", "-q", "main")
	r.Env = r.Env.With(rig.Env{"SHIM_MAX_STORED_MB": "1", "SHIM_KEEP_BASES_S": "1", "SHIM_ALLOWED_REPOS": "file://" + dir})
	client := r.Split().Gateway().Client()
	r.Worker("claude")
	awaitMB := storedMB(t, r)
	talk := func(id string) *rig.Conversation {
		return client.Talk("claude", rig.Args{"context_id": id, "repo": "file://" + dir})
	}

	talk("a").Say("hi")
	talk("b").Say("hi")
	awaitMB(1)
	talk("chosen").Say("hi", rig.Args{"ref": "topic"})
	talk("a").Send("hi").Want(t, "failed", "quota_exceeded")
	client.Call("reset_session", rig.Args{"context_id": "chosen"})
	talk("a").Say("hi")
	awaitMB(1)

	withoutTheRight := r.Gateway(rig.Env{"SHIM_ALLOWED_REPOS": "https://example.com/"}).Client()
	withoutTheRight.Talk("claude").Send("hi", rig.Args{"fork_from": "a"}).Want(t, "failed", "workspace_error")

	client.Call("reset_session", rig.Args{"context_id": "a"})
	client.Call("reset_session", rig.Args{"context_id": "b"})
	awaitMB(0)
}
