package e2e_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestEveryMetricOfTheDashboardAndTheAlertsExists(t *testing.T) {
	r, prompts := standInRig(t)
	gateway := testenv.FreeAddress()
	worker := testenv.FreeAddress()
	client := r.Split().Gateway(rig.Env{"SHIM_METRICS_LISTEN": gateway}).Client()
	id := client.Ask("claude", "[[wait 1m]]")
	rig.Contains(t, rig.Get("http://"+gateway+"/metrics"), `agentshim_queue_depth{agent="claude"} 1`)
	r.Worker("claude", rig.Env{"SHIM_METRICS_LISTEN": worker})
	prompts.waitFor("[[wait 1m]]")
	rig.Equal(t, rig.Get("http://"+gateway+"/load/claude"), "{\"jobs\":1}\n")
	client.Call("kill_job", rig.Args{"job_id": id})
	talk := client.Talk("claude")
	talk.Say("one")
	talk.Say("two")
	testenv.Eventually(t, 5*time.Second, "the last turn is counted", func() bool {
		return strings.Contains(rig.Get("http://"+worker+"/metrics"), `agentshim_starts_total{agent="claude",start="warm"} 1`)
	})
	all := rig.Get("http://"+gateway+"/metrics") + rig.Get("http://"+worker+"/metrics")
	rig.Contains(t, all, `agentshim_jobs_total{agent="claude",error="",outcome="completed"} 2`, `error="killed",outcome="failed"} 1`,
		`agentshim_tokens_total{agent="claude",kind="output"} 14`, `agentshim_jobs_running{agent="claude"} 0`)
	dir := testenv.Root("deploy", "helm", "agentshim", "monitoring")
	names := regexp.MustCompile(`agentshim_\w+`).FindAllString(readFile(t, dir+"/alerts.yaml")+readFile(t, dir+"/dashboard.json"), -1)
	if len(names) < 10 {
		t.Fatalf("they name only %v", names)
	}
	for _, name := range names {
		rig.Contains(t, all, "\n"+name+"{")
	}
}
