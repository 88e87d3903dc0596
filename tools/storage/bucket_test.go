package storage_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const patience = time.Minute

var full = rig.Args{"permission": "full"}

func newRig(t *testing.T) *rig.Rig { return rig.New(t).StandIn() }

// wantRefused runs a service that must exit at its start, and checks what it says.
func wantRefused(r *rig.Rig, env rig.Env, command string, parts ...string) {
	r.T.Helper()
	cmd := r.Command(env.With(rig.Env{"SHIM_LISTEN": testenv.FreeAddress()}), command)
	timer := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	defer timer.Stop()
	ran := rig.Run(r.T, cmd)
	ran.Want(r.T, 2, parts...)
	rig.Lacks(r.T, ran.Err, rig.S3SecretKey)
}

func testRefusals(t *testing.T, server *rig.S3Server) {
	r := newRig(t)
	env := server.Env("refusals")
	for advice, wrong := range map[string]rig.Env{
		"create it, or correct its name":      {"SHIM_BLOB_URL": "s3://missing?endpoint=http://" + server.Address},
		"correct SHIM_BLOB_ACCESS_KEY":        {"SHIM_BLOB_SECRET_KEY": rig.S3SecretKey + "x"},
		"has to be allowed s3:ListBucket":     {"SHIM_BLOB_ACCESS_KEY": rig.S3ReadOnlyKey},
		"set SHIM_BLOB_ACCESS_KEY and":        {"SHIM_BLOB_SECRET_KEY": ""},
		"begin its endpoint with http://, or": {"SHIM_BLOB_URL": "s3://agentshim?endpoint=" + server.Address},
	} {
		wantRefused(r, env.With(wrong), "serve", advice)
	}

	r.Serve(env).Stop()
	wantRefused(r, server.Env("refusals-mistyped"), "serve", "s3://agentshim/refusals at", "SHIM_BLOB_URL")
	wantRefused(newRig(t), env, "serve", "another deployment's")
	r.Run(env, "doctor").Want(t, 0, "ok   blobs    in s3://agentshim/refusals")
	r.Run(nil, "doctor").Want(t, 1, "FAIL blobs", "has bytes in s3://agentshim/refusals")
}

func testReadiness(t *testing.T, server *rig.S3Server) {
	var refusedMethod atomic.Value
	refusedMethod.Store("")
	r := newRig(t)
	service := r.Serve(proxied(t, server, "readiness", func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == refusedMethod.Load() && refuse(w, http.StatusForbidden, "AccessDenied")
	}))
	wantNotReady := func() {
		t.Helper()
		response, err := http.Get(service.URL + "/readyz")
		testenv.Must(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		rig.Equal(t, response.StatusCode, http.StatusServiceUnavailable)
		rig.Contains(t, string(body), "the bucket is gone, or refuses")
	}

	refusedMethod.Store(http.MethodGet)
	wantNotReady()
	refusedMethod.Store(http.MethodPut)
	service.WaitReady()
	service.Client().Talk("claude").Send("[[note a]]").Want(t, "completed", "store_error")
	wantNotReady()
	refusedMethod.Store("")
	service.WaitReady()
}

func testOutage(t *testing.T, server *rig.S3Server) {
	const refusals = 17 // The client makes 16 attempts.
	var puts, gets atomic.Int32
	r := newRig(t).Split()
	env := proxied(t, server, "outage", func(w http.ResponseWriter, r *http.Request) bool {
		count := map[string]*atomic.Int32{http.MethodPut: &puts, http.MethodGet: &gets}[r.Method]
		isOut := count != nil && strings.Contains(r.URL.Path, "/agentshim-chunks/") && count.Add(1) <= refusals
		return isOut && refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable")
	})
	talk := r.Gateway(env).Client().Talk("claude", full)
	worker := r.Worker("claude", env)
	talk.Send("[[note a]]").Want(t, "completed", "")
	worker.Stop()

	r.Worker("claude", env)
	talk.Recalls("a")
	rig.Equal(t, min(puts.Load(), gets.Load()) > refusals, true)
}

// onANewWorker checks a conversation's notes and its file on a worker that has nothing on its disk.
func onANewWorker(r *rig.Rig, env rig.Env, talk *rig.Conversation, notes string) {
	r.T.Helper()
	worker := r.Worker("claude", env)
	defer worker.Stop()
	talk.Recalls(notes)
	rig.Contains(r.T, talk.Say("[[shell cat kept]]").Output, "kept content")
}

func testMoveThereAndBack(t *testing.T, server *rig.S3Server) {
	r := newRig(t).Split()
	inBucket := server.Env("move")
	leaving := inBucket.With(rig.Env{"SHIM_BLOB_URL": "", "SHIM_BLOB_FALLBACK_URL": server.URL("move")})
	gateway := r.Gateway()
	worker := r.Worker("claude")
	talk := gateway.Client().Talk("claude", full)
	talk.Say("[[note a]] [[shell echo kept content > kept]]")
	worker.Stop()
	restartGateway := func(env rig.Env) {
		gateway.Stop()
		gateway = r.Gateway(env)
		talk = talk.Via(gateway.Client())
	}

	r.Run(inBucket, "storage", "move").Want(t, 2, "agentshim-gateway (process", "does not write to s3://agentshim/move")
	gateway.WaitReady()
	restartGateway(inBucket)
	worker = r.Worker("claude", inBucket)
	talk.Say("[[note b]]")
	rig.Lacks(t, talk.Say("[[shell env]]").Output, rig.S3AccessKey, rig.S3SecretKey, "SHIM_BLOB")
	worker.Stop()
	r.Run(inBucket, "storage", "move").Want(t, 0, "All blobs are now in s3://agentshim/move")
	wantRefused(r, rig.Env{}, "gateway", "has bytes in s3://agentshim/move")
	onANewWorker(r, inBucket, talk, "a, b")

	restartGateway(leaving)
	r.Run(leaving, "storage", "move").Want(t, 0, "All blobs are now in NATS")
	rig.Equal(t, server.Objects("move/agentshim-chunks/"), nil)
	restartGateway(nil)
	onANewWorker(r, nil, talk, "a, b")
}

func TestTheLocalEngineMovesToAFolderThatAgentsCannotRead(t *testing.T) {
	t.Parallel()
	r := newRig(t).Local()
	folder := filepath.Join(testenv.DirOutsideTmp(t), "blobs")
	inFolder := rig.Env{"SHIM_BLOB_URL": "file://" + folder}
	r.Run(nil, "ask", "claude", "--context", "one", "[[note a]]").Want(t, 0)

	r.Run(inFolder, "storage", "move").Want(t, 2, "the running agentshim writes to NATS: restart it")
	r.Run(nil, "engine", "stop", "--now").Want(t, 0)
	r.Run(inFolder, "ask", "claude", "--context", "one", "[[note b]]").Want(t, 0)
	r.Run(nil, "storage", "move").Want(t, 0, "All blobs are now in file://"+folder)
	r.Run(nil, "engine", "stop", "--now").Want(t, 0)
	r.Run(nil, "ask", "claude", "hello").Want(t, 2, "has bytes in file://"+folder)

	confined := r.Serve(inFolder, rig.Env{"SHIM_ISOLATION": "context"})
	output := confined.Client().Talk("claude", full).Say("[[shell cat " + folder + "/agentshim.json 2>&1]]").Output
	if strings.Contains(output, "storeId") || !strings.Contains(output, "denied") {
		t.Errorf("an agent got %q from the folder", output)
	}
}
