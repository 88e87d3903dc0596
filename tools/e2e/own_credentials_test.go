package e2e_test

import (
	"os"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// newUsersProject has an agent that runs as the user, with the user's own git config.
func newUsersProject(t *testing.T) *project {
	p := newProject(t, files{"a": "1\n"})
	p.rig.Env = p.rig.Env.With(rig.Env{"SHIM_ISOLATION": "user", "SHIM_PERMISSION": "full"})
	return p
}

func TestAnUnconfinedAgentPushesWithTheUsersOwnCredentials(t *testing.T) {
	p := newUsersProject(t)
	talk := p.talk()
	run(t, talk, "true")
	testenv.Commit(t, p.dir, files{"a": "through the worker\n"})
	turn := run(t, talk, "git pull -q; cat a; ! git push origin HEAD:refused 2>&1")
	rig.Contains(t, turn.Output, "through the worker", "push_branch")

	testenv.Write(t, p.rig.Home+"/.gitconfig", "[credential]\nhelper = \"!echo username=me; echo password=git-secret; :\"\n")
	run(t, talk, "git push -q origin HEAD:over-http")

	// The user's config may also lead to another address. This ssh runs the command here.
	ssh := testenv.Dir(t) + "/ssh"
	testenv.Must(t, os.WriteFile(ssh, []byte("#!/bin/bash\nexec sh -c \"${!#}\""), 0o755))
	for branch, address := range map[string]string{
		"over-ssh": "ssh://git@localhost" + p.dir, "like-scp": "git@localhost:" + p.dir, "on-disk": "file://" + p.dir,
	} {
		testenv.Write(t, p.rig.Home+"/.gitconfig", "[core]\nsshCommand = "+ssh+"\n[url \""+address+"\"]\ninsteadOf = "+p.url+"\n")
		run(t, talk, "git fetch -q; git push -q origin HEAD:"+branch)
	}
	rig.Equal(t, p.git("branch", "--format=%(refname:short)"), "like-scp\nmain\non-disk\nover-http\nover-ssh")
}

func TestAnUnconfinedAgentsGitIsLeftAloneIfTheWorkerHasNoCredentials(t *testing.T) {
	p := newUsersProject(t)
	p.rig.Env["SHIM_ALLOWED_REPOS"] = "file://" + p.dir
	run(t, p.talk(rig.Args{"repo": "file://" + p.dir}), "git fetch -q; git push -q origin HEAD:mine; test ! -e $TMPDIR/.git-proxy")
	rig.Equal(t, p.git("rev-parse", "mine"), p.base)
}
