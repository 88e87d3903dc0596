package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const realWork = `set -e; git init -q; printf 'package main\nfunc main() { println("go-works") }' > main.go; go run main.go
	node -p '"node-works-" + (process.memoryUsage().rss > 0)'
	python3 -c 'import shutil; shutil.copy2("main.go", "copy"); print("python-works")'
	python3 -c 'import socket as s; a = s.socket(s.AF_UNIX); a.bind("s"); a.listen(); s.socket(s.AF_UNIX).connect("s")'; rm s
	printf 'all:\n\t@./run' > Makefile; echo 'echo make-works' > run; chmod +x run; ln -s run link; touch -h -d 2001-01-01 link; make
	mkdir a b; cp -p run a; tar c --owner 1234 --group 1234 a link | tar x -C b; mv a/run b; ls /etc >/dev/null; cat /etc/passwd >/dev/null
	python3 -c 'import os; os.rename("b/run", "a/moved"); os.rename("b/a", ".git/a")'
	git add -A; git commit -qm first; ulimit -n 99; nice echo all-done`

func TestRealWorkWorksInsideTheWall(t *testing.T) {
	t.Parallel()
	goRoot := strings.TrimSpace(rig.Shell(t, "go", "env", "GOROOT"))
	for _, privileges := range []rig.Privileges{rig.AsOrdinaryUser(), rig.AsRootWithoutUserNamespaces()} {
		t.Run(privileges.Name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).StandIn()
			env := rig.Env{"SHIM_ISOLATION": "context", "SHIM_READ_PATHS": goRoot, "PATH": r.Env["PATH"] + ":" + goRoot + "/bin"}
			talk := r.StartWith(privileges, "serve", env).Client().Talk("claude")
			output := talk.Say("[[shell " + realWork + "]]").Output
			rig.Contains(t, output, "go-works", "node-works-true", "python-works", "make-works", "all-done")
			refused := talk.Say("[[shell chmod 777 run; mkdir new || echo refused; stat -c %a run]]", rig.Args{"permission": "read"})
			rig.Contains(t, refused.Output, "Permission denied", "refused", "755")
		})
	}
}

func TestAnOlderLandlockNeedsTheOperatorsChoice(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"0", "1", "3", "5"} {
		r := rig.New(t).StandIn().Unprivileged()
		r.Env = r.Env.With(rig.Env{"SHIM_ISOLATION": "context", "SHIM_LANDLOCK_ABI": version, "SHIM_LISTEN": testenv.FreeAddress()})
		rig.Contains(t, refusalWith(t, r, rig.AsOrdinaryUser(), nil), "SHIM_TRUSTED_CALLERS")
		if version == "0" {
			rig.Contains(t, refusalWith(t, r, rig.AsOrdinaryUser(), rig.Env{"SHIM_ONE_CONTEXT": "true"}), "no Landlock")
			r.Serve(rig.Env{"SHIM_TRUSTED_CALLERS": "true"}).Client().Talk("claude").Say("hello")
			continue
		}
		// Namespaces would hide the first conversation's file, which lies in /tmp.
		serve := r.StartWith(rig.WithoutUserNamespaces(), "serve", rig.Env{"SHIM_ONE_CONTEXT": "true", "SHIM_SPARES": "2"})
		first := serve.Client().Talk("claude").Say("[[shell echo private > file; pwd]]")
		file := strings.TrimPrefix(first.Output, "ok\n") + "/file"
		const attempts = `[[shell cat %s; chmod 0 %[1]s; python3 -c 'import os; os.truncate("%[1]s", 0)'
			python3 -c 'import os; os.open("%[1]s", os.O_ACCMODE | os.O_TRUNC)'; kill -0 %d && echo can-signal]]`
		output := serve.Client().Talk("claude").Say(fmt.Sprintf(attempts, file, serve.PID())).Output
		rig.Contains(t, output, "can-signal") // this gap is why the operator has to opt in
		rig.Equal(t, []any{strings.Count(output, "Permission"), len(serve.Reapers()), readFile(t, file)}, []any{5, 1, "private\n"})
	}
}

func TestAStandInKeyWorksOnlyInItsOwnTurnsAndOnlyForTheModel(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	client := r.Serve(rig.Env{"SHIM_ISOLATION": "context"}).Client()
	talk := client.Talk("claude")
	given := strings.Fields(talk.Say("[[shell echo $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY]]").Output)
	statusOf := func(path string) int {
		status, _ := read(t, send(t, http.MethodPost, given[1]+path, `{"messages":[]}`, headers{"X-Api-Key": given[2]}))
		return status
	}
	rig.Equal(t, statusOf("/v1/messages"), http.StatusUnauthorized)
	other := client.Ask("claude", "[[wait 1m]]")
	testenv.Eventually(t, 10*time.Second, "another context's turn runs", func() bool { return client.Status(other).Activity == "thinking" })
	rig.Equal(t, statusOf("/v1/messages"), http.StatusUnauthorized)
	talk.Send("[[wait 1m]]", noWait)
	testenv.Eventually(t, 10*time.Second, "its own turn runs", func() bool { return statusOf("/v1/messages") == http.StatusOK })
	rig.Equal(t, r.Model.Requests("")[0].Key, "dummy-anthropic-key")
	rig.Equal(t, []int{statusOf("/v1/files"), statusOf("/v1/messages/batches"), statusOf("/v1/messages/../files")}, []int{404, 404, 404})
}

func TestSecretsShowInNoResultLogOrCommandLine(t *testing.T) {
	r, _ := standInRig(t)
	r.Split().Env["SHIM_LOG_LEVEL"] = "debug"
	r.Env["HTTPS_PROXY"] = "http://user:proxy-password@127.0.0.1:1"
	gateway := r.Gateway()
	worker := r.Worker("claude")
	client := gateway.Client()
	turn := client.Talk("claude").Say("[[shell env]]")
	rig.Contains(t, turn.Output, "ANTHROPIC_API_KEY=[redacted]")
	gateway.Kill()
	r.Redis.Kill()
	gateway.Server.Start()
	testenv.Eventually(t, 10*time.Second, "the gateway has logged a failure", func() bool {
		return strings.Contains(gateway.Log(), "reach Redis")
	})
	r.Redis.Start()
	gateway.WaitReady()
	shown := turn.Output + client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "events"}) + gateway.Log() + worker.Log()
	for _, pid := range append(worker.Reapers(), worker.PID(), gateway.PID()) {
		shown += readFile(t, fmt.Sprintf("/proc/%d/cmdline", pid))
	}
	rig.Lacks(t, shown, "dummy-anthropic-key", "proxy-password", testenv.Password, rig.Token)
}
