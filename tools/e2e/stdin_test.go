package e2e_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAskSendsItsInputAfterThePrompt(t *testing.T) {
	r, prompts := standInRig(t)
	remote := rig.Env{"SHIM_URL": r.Serve().URL}
	ask := func(stdin io.Reader, words ...string) rig.Ran {
		cmd := r.Command(remote, append([]string{"ask", "claude"}, words...)...)
		cmd.Stdin = stdin
		return rig.Run(t, cmd)
	}
	path := filepath.Join(testenv.Dir(t), "app.log")
	testenv.Write(t, path, "from a file\n")
	file, err := os.Open(path)
	testenv.Must(t, err)
	defer file.Close()

	ask(strings.NewReader("\ufefffrom a pipe\r\n"), "why?").Want(t, 0)
	ask(file, "why?").Want(t, 0)
	ask(strings.NewReader("asked for"), "why?", "-").Want(t, 0)
	ask(strings.NewReader(""), "5", "-", "3").Want(t, 0)
	rig.Equal(t, prompts.all(), []string{"why?\n\nfrom a pipe\r\n", "why?\n\nfrom a file\n", "why?\n\nasked for", "5 - 3"})

	ask(strings.NewReader("ELF\x00\x01"), "why?").Want(t, 2, "not text")
	ask(strings.NewReader("caf\xe9"), "why?").Want(t, 2, "not UTF-8")
	ask(strings.NewReader(strings.Repeat("x", 1_000_001)), "why?").Want(t, 2, "SHIM_MAX_PROMPT_CHARS")
	ask(strings.NewReader(strings.Repeat("x", 17<<20)), "why?").Want(t, 2, "SHIM_MAX_BODY_BYTES")
	rig.Equal(t, len(prompts.all()), 4)

	ask(strings.NewReader(`{"type": "object"}`), "--schema", "/dev/stdin", "[[json {}]]").Want(t, 0, "{}")
}

func TestAskGoesOnWithoutASilentStdinAndFailsIfThatSpeaksLater(t *testing.T) {
	r, prompts := standInRig(t)
	gate := filepath.Join(testenv.Dir(t), "gate")
	prompt := "[[shell until test -e " + gate + "; do sleep 0.02; done]] [[say answer]]"
	cmd := r.Command(rig.Env{"SHIM_URL": r.Serve().URL}, "ask", "claude", prompt)
	stdin, err := cmd.StdinPipe()
	testenv.Must(t, err)
	var said strings.Builder
	cmd.Stdout = &said
	cmd.Stderr = &said
	testenv.Must(t, cmd.Start())
	prompts.waitFor("[[say answer]]")
	_, err = io.WriteString(stdin, "late")
	testenv.Must(t, err)
	testenv.Write(t, gate, "")
	_ = cmd.Wait() // its exit code is checked below
	rig.Ran{Out: said.String(), Code: cmd.ProcessState.ExitCode()}.Want(t, 2, "going on without it", "answer", "did not get it")
}
