package adapters_test

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

func attach(files ...api.Attachment) rig.Args { return rig.Args{"attachments": files} }

func TestAttachmentsReachTheAgentAndTravelOutsideTheDiff(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		first := r.Split().Worker(agent)
		talk := r.Gateway().Client().Talk(agent)
		log := api.Attachment{Name: "../../CLAUDE.md\n; rm build.log", Text: new("the linker is sad")}

		turn := talk.Say("[[note a]]", attach(api.NewAttachment("shot.png", rig.PNG()), log))
		rig.Equal(t, len(lastRequest(t, r).Images), 1)
		rig.Equal(t, turn.ChangedFiles, []string{})
		path := rig.AttachedPath(t, lastRequest(t, r).Prompt(), "/2-CLAUDE.md___rm_build.log")
		rig.Contains(t, talk.Say("[[read "+path+"]]", rig.Args{"permission": "read"}).Output, "the linker is sad")

		first.Kill()
		first.LoseDisk()
		r.Worker(agent)
		talk.Recalls("a")
		rig.Equal(t, len(lastRequest(t, r).Images), 1)
		folder := regexp.MustCompile(`now lie under (\S+)\.`).FindStringSubmatch(lastRequest(t, r).Prompt())[1]
		moved := filepath.Join(folder, turn.JobID, filepath.Base(path))
		rig.Contains(t, talk.Say("[[shell cat "+moved+"]]").Output, "the linker is sad")
	})
}

func TestAnImageThatTheAPIRefusesDoesNotEndTheConversation(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve().Client().Talk(agent)
		talk.Say("[[note a]]")

		turn := talk.Send("[[say seen]]", attach(api.NewAttachment("cut.png", rig.PNG()[:60])))
		if len(lastRequest(t, r).Images) > 0 { // Claude Code and Codex leave such an image out by themselves.
			turn.Want(t, "failed", "model_error")
			rig.Contains(t, turn.Hint, "the conversation goes on from before it")
		}
		talk.Recalls("a")
	})
}

func TestSlowAttachmentsCanBeReadInTheCLIsOwnSandbox(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		testenv.Commit(t, withWorkdir(r), map[string]string{"a": "a\n"})
		talk := r.Serve(ownSandbox).Client().Talk(agent, rig.Args{"permission": "read"})
		talk.Say("hello", attach(api.Attachment{Name: "build.log", Text: new("the linker is sad")}))
		path := rig.AttachedPath(t, lastRequest(t, r).Prompt(), "build.log")
		rig.Contains(t, talk.Say("[[read "+path+"]]").Output, "the linker is sad")
	})
}
