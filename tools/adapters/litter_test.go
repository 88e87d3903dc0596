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

// listing returns the names in dir and in its .claude folder, except the empty folders that Claude Code leaves on its own.
func listing(dir string) []string {
	top, _ := os.ReadDir(dir)
	inner, _ := os.ReadDir(filepath.Join(dir, ".claude"))
	var names []string
	for _, entry := range slices.Concat(top, inner) {
		if name := entry.Name(); name != ".claude" && name != ".cc-writes" {
			names = append(names, name)
		}
	}
	return names
}

func TestTheCLIsOwnSandboxLastsFromTurnToTurnAndLeavesNoLitter(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		talk := r.Serve().Client().Talk(agent)
		var want []string
		for _, files := range [][2]string{{"a", "b"}, {"c", "d"}} {
			touched := files[0]
			written := files[1]
			talk.Say("[[shell touch " + touched + "]] [[write " + written + " x]]")
			if agent != "gemini" { // Gemini CLI is not allowed to run commands here
				want = append(want, touched)
			}
			want = append(want, written)
			rig.Equal(t, listing(dir), want)
		}
		talk.Send("[[shell sleep 30]] [[stall]]", rig.Args{"timeout_s": 2}).Want(t, "timeout", "timeout")
		rig.Equal(t, listing(dir), want)
	})
}

func TestASandboxThatIsKilledLeavesNoLitter(t *testing.T) {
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
			serve := r.Serve(rig.Env{"SHIM_WORKDIR": dir})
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
