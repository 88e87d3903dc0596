package adapters_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// listing returns the names in dir.
func listing(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// This is all that can be tried on Linux of what macOS is given.
func TestSlowTheCLIsOwnSandboxIsSetUpLikeOursAndLeavesNoLitter(t *testing.T) {
	if !testenv.InOwnNetwork(t) {
		return
	}
	for _, agent := range []string{"claude", "codex"} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			r := newLaptop(t, agent)
			p := projects()[0]
			dir, _ := p.checkOut(t, r.Home, "checkout")
			testenv.Must(t, os.MkdirAll(filepath.Join(dir, ".git/hooks"), 0o755))
			allowed := listenOn(t, testenv.OtherHost, "the-allowed-host")
			local := listenOn(t, "127.0.0.1", "the-local-service")
			testenv.Write(t, filepath.Join(r.Home, ".config/go/env"), "GOPROXY=off\n")
			testenv.Write(t, filepath.Join(r.Home, ".npmrc"), "registry="+allowed+"\nlogs-max=0\n")
			testenv.Must(t, os.Remove(filepath.Join(r.Home, ".config/pip/pip.conf")))
			testenv.Write(t, filepath.Join(r.Home, ".codex/config.toml"), "model_provider = 'team'\n[model_providers.team]\n"+
				"name = 'team'\nbase_url = '"+r.Env["OPENAI_BASE_URL"]+"'\nenv_key = 'OPENAI_API_KEY'\n"+
				"http_headers = {X-Key = 'the-teams-key'}\n")
			serve := r.Serve(ownSandbox, rig.Env{"SHIM_WORKDIR": dir, "SHIM_TOKEN": rig.Token})
			talk := serve.Client().Talk(agent)
			before := listing(dir)
			homeBefore := homeFiles(t, r.Home, serve.DataDir)

			work := talk.Say("[[shell export X=1; for name in new; do FOO=1 touch $name \"$GOCACHE\".new; done && echo made-$?]] " +
				"[[shell curl -sS --noproxy '' " + allowed + "]] [[shell git add -A && git commit -qm work]]")
			rig.Contains(t, work.Output, "made-0", "the-allowed-host")
			rig.Equal(t, testenv.Git(t, dir, "show", "--name-only", "--format=%s"), "work\n\nnew")

			refused := talk.Say("[[shell touch ~/outside]] [[shell touch .git/hooks/pre-commit]] [[shell git config a.b planted]] " +
				"[[shell cat ~/.ssh/id_ed25519]] [[shell curl -sS " + local + "]] [[shell echo elsewhere >.git/commondir]] " +
				"[[shell cat " + serve.DataDir + "/workers/*/*/home/.codex/config.toml]]")
			rig.Lacks(t, strings.Join(lastRequest(t, r).Fresh, ""), "the-teams-key")
			rig.Lacks(t, refused.Output+testenv.Git(t, dir, "config", "--list"), "the-ssh-key", "the-local-service", "a.b=planted")
			rig.Equal(t, exists(dir+"/.git/hooks/pre-commit") || exists(dir+"/.git/commondir"), false)

			talk.Send("[[shell sleep 30]] [[stall]]", rig.Args{"timeout_s": 2}).Want(t, "timeout", "timeout")
			rig.Equal(t, listing(dir), append(before, "new"))
			rig.Equal(t, homeFiles(t, r.Home, serve.DataDir), homeBefore)
			testenv.Git(t, dir, "fsck")
		})
	}
}

func TestSlowACLIsOwnSandboxThatIsKilledLeavesNoLitter(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"claude", "codex"} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Only(agent)
			strays := rig.NewStrays(t)
			main := testenv.Dir(t)
			dir := filepath.Join(testenv.Dir(t), "work tree")
			testenv.Commit(t, main, map[string]string{"a": "x"})
			testenv.Git(t, main, "worktree", "add", "--detach", dir)
			// These belong to the user, though they look just like a sandbox's mount points.
			testenv.Must(t, os.WriteFile(filepath.Join(dir, ".profile"), nil, 0o444))
			testenv.Must(t, os.Mkdir(filepath.Join(dir, ".aws"), 0o755))
			before := listing(dir)
			serve := r.Serve(ownSandbox, rig.Env{"SHIM_WORKDIR": dir})
			talk := serve.Client().Talk(agent)
			// A process that is frozen before it is killed cannot clean up after itself.
			freezeMidCommand := func(which string) <-chan rig.Turn {
				done := talk.Go("[[shell " + strays.Sleep() + "]]")
				strays.WaitFor(1, time.Minute)
				if slices.Equal(listing(dir), before) {
					t.Fatal("the sandbox has made no mount points")
				}
				rig.SignalIn(dir, which, syscall.SIGSTOP)
				return done
			}
			const everything = ""
			for _, which := range []string{strays.Sleep(), everything} {
				done := freezeMidCommand(which)
				rig.SignalIn(dir, which, syscall.SIGKILL)
				rig.Equal(t, strings.Join((<-done).ChangedFiles, " "), "")
				rig.Equal(t, listing(dir), before)
				testenv.Git(t, dir, "config", "lock.is", "free")
			}

			freezeMidCommand(everything)
			serve.Kill()
			testenv.Eventually(t, 10*time.Second, "the keeper has cleared up", func() bool {
				return slices.Equal(listing(dir), before) && !exists(filepath.Join(main, ".git", "config.lock"))
			})
		})
	}
}
