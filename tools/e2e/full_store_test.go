package e2e_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// longPrompt is too long for the room that is left in a file's last block, and short enough to stay in the store.
var longPrompt = strings.Repeat("long ", 1500)

func wantRemoved(t *testing.T, talk *rig.Conversation) {
	t.Helper()
	var reset struct{ Removed bool }
	talk.Client.Decode("reset_session", talk.Args, &reset)
	rig.Equal(t, reset.Removed, true)
}

func TestAFullRedisRefusesOnlyNewWork(t *testing.T) {
	r, prompts := standInRig(t)
	r.Split().Env["SHIM_KEEP_JOBS_S"] = "2"
	gateway := r.Gateway()
	r.Worker("claude")
	client := gateway.Client()
	kept := client.Talk("claude")
	unwanted := client.Talk("claude")
	unwanted.Say("hi")
	gate := filepath.Join(testenv.Dir(t), "gate")
	running := kept.Send("[[note kept]] [[shell until test -e "+gate+"; do sleep 0.02; done]]", noWait)
	endless := client.Ask("claude", "[[wait 1m]]")
	prompts.waitFor("[[note kept]]")
	prompts.waitFor("[[wait 1m]]")
	database := redisClient(t, r)
	testenv.Must(t, database.ConfigSet(t.Context(), "maxmemory", "1").Err())

	wantRemoved(t, unwanted)
	refused := unwanted.Send("refused")
	refused.Want(t, "failed", "store_error")
	rig.Contains(t, refused.RawError, "full", "reset")
	rig.Contains(t, client.Call("kill_job", rig.Args{"job_id": endless}).Text, `"killedByUser":true`)
	testenv.Write(t, gate, "")
	rig.Lacks(t, client.Answer(running.JobID), "store_error")
	testenv.Eventually(t, 30*time.Second, "the jobs have expired", func() bool {
		return len(client.Jobs(rig.Args{"status_filter": "all"})) == 0
	})
	signInToConsole(t, r.Gateway().URL)

	testenv.Must(t, database.ConfigSet(t.Context(), "maxmemory", "0").Err())
	kept.Recalls("kept")
}

func TestServeOnAFullDiskResetsAndRecovers(t *testing.T) {
	r, prompts := standInRig(t)
	disk := testenv.NewSmallDisk(t, 64)
	serve := r.Serve(rig.Env{"SHIM_STATE_FILE": filepath.Join(disk.Dir, "store.db")})
	client := serve.Client()
	kept := client.Talk("claude")
	large := client.Talk("claude")
	kept.Say("[[note kept]]")
	var small []*rig.Conversation
	for range 6 {
		small = append(small, client.Talk("claude"))
		small[len(small)-1].Say(longPrompt)
	}
	large.Say("[[shell head -c 16000000 /dev/urandom > noise]]")
	endless := client.Ask("claude", "[[wait 1m]]"+longPrompt)
	prompts.waitFor("[[wait 1m]]")

	disk.Fill()
	rig.Contains(t, client.Call("kill_job", rig.Args{"job_id": endless}).Text, `"killedByUser":true`)
	for i, talk := range small {
		if i == len(small)/2 {
			serve.Stop()
			disk.Fill()
			serve.Start()
		}
		disk.Fill()
		wantRemoved(t, talk)
	}
	disk.Fill()
	refused := kept.Send(longPrompt)
	refused.Want(t, "failed", "store_error")
	rig.Contains(t, refused.RawError, "full", "reset")

	wantRemoved(t, large)
	kept.Say(megabyteOfNoise)
	serve.Kill()
	serve.Start()
	kept.Recalls("kept")
}

func TestTheEmbeddedNATSSavesAgainOnceItsDiskIsFreed(t *testing.T) {
	r, prompts := standInRig(t)
	disk := testenv.NewSmallDisk(t, 32)
	_, redisURL := testenv.Redis(t)
	serve := r.Serve(rig.Env{"SHIM_STATE_FILE": filepath.Join(disk.Dir, "store.db"), "SHIM_REDIS_URL": redisURL})
	talk := serve.Client().Talk("claude")
	talk.Say("[[note a]]")
	disk.Fill()
	talk.Send("[[note b]]"+megabyteOfNoise).Want(t, "completed", "store_error")
	disk.Free()
	talk.Say("[[note c]]")
	serve.Stop()
	testenv.Must(t, os.RemoveAll(filepath.Join(serve.DataDir, "workers")))
	serve.Start()
	talk.Recalls("a, b, c")
	prompts.wantCount("[[note b]]", 1)
}

func TestReadinessSaysWhyANATSOrARedisCannotWrite(t *testing.T) {
	r, _ := standInRig(t)
	disk := testenv.NewSmallDisk(t, 32)
	address := testenv.FreeAddress()
	_, port, _ := strings.Cut(address, ":")
	nats := testenv.Start(t, testenv.Server{
		Address: address, Path: testenv.Program(t, "nats-server"), Args: []string{"-js", "-sd", disk.Dir, "-a", "127.0.0.1", "-p", port},
	})
	r.Env["SHIM_NATS_URL"] = "nats://" + address
	r.Redis, r.Env["SHIM_REDIS_URL"] = testenv.Redis(t)
	gateway := r.Gateway()
	worker := r.Worker("claude")
	wantNotReady := func(reason ...string) {
		t.Helper()
		for _, service := range []*rig.Service{gateway, worker} {
			response, err := http.Get(service.URL + "/readyz")
			testenv.Must(t, err)
			body, err := io.ReadAll(response.Body)
			testenv.Must(t, errors.Join(err, response.Body.Close()))
			rig.Equal(t, response.StatusCode, http.StatusServiceUnavailable)
			rig.Contains(t, string(body), reason...)
			rig.Lacks(t, string(body), "127.0.0.1", disk.Dir)
		}
	}
	talk := gateway.Client().Talk("claude")
	talk.Say("[[note a]]")
	unwanted := gateway.Client().Talk("claude")
	unwanted.Say("[[shell head -c 3000000 /dev/urandom > noise]]")
	disk.Fill()
	unsaved := talk.Send("[[note b]]" + megabyteOfNoise)
	unsaved.Want(t, "completed", "store_error")
	disk.Free()
	wantNotReady("disk", "restart NATS")
	wantRemoved(t, unwanted)
	rig.Contains(t, unsaved.RawError, "restart NATS")
	nats.Stop()
	nats.Start()
	gateway.WaitReady()
	worker.WaitReady()
	stream := bytesStream(t, r)
	testenv.Eventually(t, 30*time.Second, "the reset conversation's bytes are gone", func() bool {
		info, err := stream.Info(t.Context())
		return err == nil && info.State.Bytes < 3_000_000
	})
	talk.Recalls("a, b")

	_, noPrimary, _ := strings.Cut(testenv.FreeAddress(), ":")
	testenv.Must(t, redisClient(t, r).Do(t.Context(), "REPLICAOF", "127.0.0.1", noPrimary).Err())
	wantNotReady("Redis", "writes")
}

func TestARedisOrANATSThatCanNeverServeIsRefusedAtStart(t *testing.T) {
	r, _ := standInRig(t)
	r.Split()
	_, noPrimary, _ := strings.Cut(testenv.FreeAddress(), ":")
	_, clusterPort, _ := strings.Cut(testenv.FreeAddress(), ":")
	_, cluster := testenv.Redis(t, "--cluster-enabled", "yes", "--cluster-port", clusterPort)
	_, replica := testenv.Redis(t, "--replicaof", "127.0.0.1", noPrimary)
	_, noScripts := testenv.Redis(t, "--rename-command", "EVAL", "", "--rename-command", "EVALSHA", "")
	asUser := func(name string, rules ...any) string {
		command := append([]any{"ACL", "SETUSER", name, "on", ">" + testenv.Password, "~*", "+@all"}, rules...)
		testenv.Must(t, redisClient(t, r).Do(t.Context(), command...).Err())
		return strings.Replace(r.Env["SHIM_REDIS_URL"], "//", "//"+name, 1)
	}
	for url, cause := range map[string]string{
		cluster:                             "cluster mode",
		cluster + "/1":                      "cluster mode",
		replica:                             "read-only replica",
		noScripts:                           "Lua scripts",
		asUser("unscripted", "-@scripting"): "ACL",
		asUser("unsorted", "-zrem"):         "ACL",
		asUser("fenced", "resetkeys"):       "ACL",
		r.Env["SHIM_REDIS_URL"] + "/99":     "DB index",
	} {
		rig.Contains(t, refusal(t, r, rig.Env{"SHIM_REDIS_URL": url}, "gateway"), cause)
	}

	startNATS := func(config string) rig.Env {
		address := testenv.FreeAddress()
		dir := testenv.Dir(t)
		file := filepath.Join(dir, "nats.conf")
		testenv.Write(t, file, "listen: "+address+"\n"+strings.ReplaceAll(config, "DIR", strconv.Quote(dir)))
		testenv.Start(t, testenv.Server{Address: address, Path: testenv.Program(t, "nats-server"), Args: []string{"-c", file}})
		return rig.Env{"SHIM_NATS_URL": "nats://user:secret@" + address}
	}
	const jetStream = "jetstream { store_dir: DIR }\n"
	for config, cause := range map[string]string{
		"": "JetStream is off",
		jetStream + "accounts { A { users: [{user: user, password: secret}] } }":                               "JetStream is off",
		jetStream + "accounts { A { jetstream {max_streams: 1}, users: [{user: user, password: secret}] } }":   "maximum number of streams",
		jetStream + "authorization { users: [{user: user, password: secret, permissions: {publish: other}}] }": "$JS.API.>",
	} {
		rig.Contains(t, refusal(t, r, startNATS(config), "gateway"), cause)
	}
	rig.Contains(t, refusal(t, r, rig.Env{"SHIM_NATS_REPLICAS": "3"}, "gateway"), "SHIM_NATS_REPLICAS")

	documented := asUser("documented", "resetkeys", "-@all", "~agentshim:*", "+@read", "+@write", "+@scripting", "+@connection")
	r.Gateway(rig.Env{"SHIM_REDIS_URL": documented})
}

func TestAResetMakesRoomInANATSThatIsAtItsLimit(t *testing.T) {
	r, _ := standInRig(t)
	_, r.Env["SHIM_REDIS_URL"] = testenv.Redis(t)
	_, r.Env["SHIM_NATS_URL"] = testenv.NATS(t, "max_file_store: 3MB")
	gateway := r.Gateway()
	r.Worker("claude")
	talk := gateway.Client().Talk("claude")
	unsaved := talk.Send("[[shell head -c 4000000 /dev/urandom > noise]]")
	unsaved.Want(t, "completed", "store_error")
	rig.Contains(t, unsaved.RawError, "NATS is full", "reset")
	gateway.WaitReady()
	wantRemoved(t, talk)
	talk.Say("hi")
}
