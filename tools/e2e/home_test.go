package e2e_test

import (
	"testing"

	"github.com/agentshim/agentshim/tools/rig"
)

func TestSmallThingsInHomeTravelAndTheAgentIsToldOfTheRest(t *testing.T) {
	p := newSplitProject(t, files{"a": "1\n"})
	talk := p.talk(rig.Args{"context_id": "c"})
	first := p.rig.Worker("claude")
	talk.Say("[[note before]]")
	run(t, talk, "cd; mkdir -p .local/bin .cache .ssh sdk; printf '#!/bin/sh\\necho tool-ran' > .local/bin/tool; "+
		"chmod +x .local/bin/tool; "+
		"git config --global alias.mine 'status -s'; echo noted > notes.txt; echo key > .ssh/id; echo cached > .cache/file; "+
		"head -c 40000000 /dev/zero > sdk/large")
	first.Stop()

	p.rig.Worker("claude")
	const check = "~/.local/bin/tool; git config --global alias.mine; cat ~/notes.txt; " +
		"test ! -e ~/.ssh -a ! -e ~/.cache/file -a ! -e ~/sdk/large"
	rig.Contains(t, run(t, talk, check).Output, "tool-ran\nstatus -s\nnoted")
	talk.Recalls("before")
	wantToldOnce(t, talk, `home directory was restored from storage without these paths: ["sdk" ".ssh"]`)
	rig.Contains(t, run(t, p.client.Talk("claude", rig.Args{"fork_from": "c"}), check).Output, "tool-ran")
	run(t, p.talk(), "test ! -e ~/notes.txt")
}
