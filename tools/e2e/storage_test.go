package e2e_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func bytesStream(t *testing.T, r *rig.Rig) jetstream.Stream {
	conn, err := nats.Connect(r.Env["SHIM_NATS_URL"])
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	testenv.Must(t, err)
	stream, err := js.Stream(t.Context(), "AGENTSHIM_BYTES")
	testenv.Must(t, err)
	return stream
}

func TestATurnThatTheStoreRefusesNeverRuns(t *testing.T) {
	r, prompts := standInRig(t)
	gateway := r.Split().Gateway()
	r.Worker("claude")
	talk := gateway.Client().Talk("claude")
	talk.Say("[[note a]]")

	r.Redis.Kill()
	talk.Send("refused").Want(t, "failed", "store_error")
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		if got, _ := get(t, gateway.URL+path, nil); got != want {
			t.Errorf("without Redis, %s gives %d, want %d", path, got, want)
		}
	}
	r.Redis.Start()
	gateway.WaitReady()
	talk.Recalls("a")
	prompts.wantCount("refused", 0)
}

func TestARunningTurnRidesOutARestartOfRedisAndNATS(t *testing.T) {
	r, prompts := standInRig(t)
	r.Split().Env["SHIM_LEASE_S"] = ""
	talk := r.Gateway().Client().Talk("claude")
	r.Worker("claude")
	done := talk.Go("[[note a]] [[wait 500ms]]")
	prompts.waitFor("[[note a]]")
	r.Redis.Kill()
	r.NATS.Kill()
	time.Sleep(time.Second) // the turn ends while both are away
	r.NATS.Start()
	r.Redis.Start()
	(<-done).Want(t, "completed", "")
	talk.Recalls("a")
	talk.Client.Talk("claude").Say("through the queue")
}

func TestSlowTheEndOfATurnWaitsOutAnOutageOfNATS(t *testing.T) {
	r, prompts := standInRig(t)
	client := r.Split().Gateway().Client()
	r.Worker("claude")
	talk := client.Talk("claude")
	done := talk.Go("[[note a]] [[wait 1s]]")
	// A one-shot job stores nothing but its answer, as it commits.
	long := strings.Repeat("x", 200_000)
	oneShot := client.Ask("claude", "[[wait 1s]] [[say "+long+"]]")
	prompts.waitFor("[[note a]]")
	prompts.waitFor(long)
	r.NATS.Kill()
	time.Sleep(20 * time.Second) // That is longer than a lease, and than a request is tried for.
	r.NATS.Start()

	(<-done).Want(t, "completed", "")
	talk.Recalls("a")
	rig.Contains(t, client.Answer(oneShot), long)
	prompts.wantCount(long, 1)
}

func TestATurnThatCannotBeSavedSaysSo(t *testing.T) {
	r, _ := standInRig(t)
	r.Split().Env["SHIM_MAX_WORKSPACE_MB"] = "1"
	talk := r.Gateway().Client().Talk("claude")
	holder := r.Worker("claude")
	const tooMuch = "[[shell mkdir -p big; head -c 3000000 /dev/zero > big/file]]"
	talk.Say("[[note a]] [[shell echo saved > small]]")
	unsaved := talk.Send(tooMuch + " [[say done]]")
	unsaved.Want(t, "completed", "store_error")
	rig.Contains(t, unsaved.RawError+unsaved.Output, `"big" (2 MiB)`, "SHIM_MAX_WORKSPACE_MB", "done")

	// The worker that holds the conversation keeps the files, even across a restart, and tries to store them again.
	holder.Stop()
	holder.Start()
	rig.Contains(t, talk.Say("[[shell ls big; rm -r big]]").Output, "file")

	talk.Send(tooMuch).Want(t, "completed", "store_error")
	holder.Kill()
	r.Worker("claude")
	talk.Send("[[note never]]").Want(t, "failed", "session_lost")
	talk.Recalls("a")
	if got := talk.Say("[[shell ls]]").Output; got != "ok\nsmall" {
		t.Errorf("the workspace holds %q", got)
	}
}

func TestAMissingPackIsNeverAFreshStart(t *testing.T) {
	r, _ := standInRig(t)
	talk := r.Split().Gateway().Client().Talk("claude")
	worker := r.Worker("claude")
	talk.Say("[[note a]]")
	talk.Say("[[note b]]")
	talk.Say("[[note c]]")
	worker.Stop()
	testenv.Must(t, bytesStream(t, r).DeleteMsg(t.Context(), 2))
	r.Worker("claude")
	for range 2 {
		talk.Send("[[recall]]").Want(t, "failed", "session_lost")
	}
	talk.Recalls("nothing", rig.Args{"create_new": true})
}

func TestAResetLeavesNoBytesAndNoText(t *testing.T) {
	r, _ := standInRig(t)
	client := r.Split().Gateway().Client()
	r.Worker("claude")
	talk := client.Talk("claude")
	talk.Say("[[note private-words]] [[shell echo x > file]]")
	talk.Say(strings.Repeat("long ", 190_000) + "[[count 10000]]")
	client.Call("reset_session", rig.Args{"context_id": talk.Args["context_id"]})

	info, err := bytesStream(t, r).Info(t.Context())
	testenv.Must(t, err)
	if info.State.Msgs != 0 {
		t.Errorf("NATS still holds %d chunks", info.State.Msgs)
	}
	database := redisClient(t, r)
	for _, key := range database.Keys(t.Context(), "agentshim:v:*").Val() {
		rig.Lacks(t, database.Get(t.Context(), key).Val(), "private-words")
	}
}

func redisClient(t *testing.T, r *rig.Rig) *redis.Client {
	options, err := redis.ParseURL(r.Env["SHIM_REDIS_URL"])
	testenv.Must(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestAWipedStoreIsNoticed(t *testing.T) {
	r, _ := standInRig(t)
	gateway := r.Split().Gateway()
	r.Worker("claude")
	talk := gateway.Client().Talk("claude")
	talk.Say("[[note a]]")
	testenv.Must(t, redisClient(t, r).FlushAll(context.Background()).Err())
	talk.Send("[[recall]]").Want(t, "failed", "store_error")

	gateway.Stop()
	output := refusal(t, r, nil, "gateway")
	_, id, _ := strings.Cut(strings.TrimSpace(output), "SHIM_ACCEPT_STORE_ID=")
	r.Gateway(rig.Env{"SHIM_ACCEPT_STORE_ID": id})
}
