package adapters_test

import (
	"regexp"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAConversationTravelsWithItsFiles(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		origin := testenv.Dir(t)
		testenv.Commit(t, origin, map[string]string{"a.txt": "one\n"})
		r.Split().Env["SHIM_ALLOWED_REPOS"] = "file://" + origin
		client := r.Gateway().Client()
		a := r.Worker(agent)
		talk := client.Talk(agent)
		const describe = "[[shell { git rev-parse HEAD; git status --short; " +
			"find . -name .git -prune -o -printf '%p %m %y %l\\n' | sort; cat a.txt; } | sha1sum | sed s/^/tree=/]]"
		treeIn := func(turn rig.Turn) string { return regexp.MustCompile(`tree=\w{40}`).FindString(turn.Output) }
		const edit = "[[note a]] [[write tool.txt x]] " +
			"[[shell echo two >> a.txt; git commit -qam second; mkdir empty; ln -s a.txt link; chmod 600 a.txt]]"
		first := talk.Say(edit+describe, rig.Args{"repo": "file://" + origin})
		rig.Equal(t, first.ChangedFiles, []string{"a.txt", "link", "tool.txt"})
		a.Kill()
		a.LoseDisk()

		b := r.Worker(agent)
		second := talk.Say("[[note b]]" + describe)
		if treeIn(second) != treeIn(first) || treeIn(first) == "" {
			t.Fatalf("on A the tree was %q, and on B %q", first.Output, second.Output)
		}
		b.Stop() // its disk stays, and falls behind
		c := r.Worker(agent)
		talk.Say("[[note c]] [[shell echo from-c > a.txt]]")
		c.Stop()
		b.Start()
		rig.Contains(t, talk.Say("[[shell cat a.txt]]").Output, "from-c")
		talk.Recalls("a, b, c")

		client.Call("reset_session", talk.Args)
		b.Stop()
		c.Start() // it has not heard of the reset
		talk.Recalls("nothing")
		rig.Lacks(t, talk.Say("[[shell ls]]").Output, "a.txt")
	})
}
