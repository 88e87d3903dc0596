package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/process/fdpass"
)

// serve runs one client's command, and answers the client.
func (s *server) serve(connection int) {
	_ = syscall.SetNonblock(connection, true) // Closing the file then ends a read.
	client := os.NewFile(uintptr(connection), "client")
	defer client.Close()
	var result reply
	code, err := s.run(client)
	if err != nil {
		result.Error = err.Error()
	}
	result.Code = code
	_ = json.NewEncoder(client).Encode(result) // The CLI may have killed the client.
}

func (s *server) run(client *os.File) (code int, err error) {
	descriptors, _ := fdpass.Receive(client, 3)
	if len(descriptors) != 3 {
		return 0, errors.New("the command's streams did not arrive")
	}
	messages := json.NewDecoder(client)
	var command request
	decodeErr := messages.Decode(&command)
	dir := string(command.Dir)
	streams, err := openStreams(descriptors, func(line string) { s.refusals.onOutput(line, dir) })
	if err != nil {
		return 0, err
	}
	defer streams.release()
	if decodeErr != nil || len(command.Args) == 0 {
		return 0, errors.New("the command did not arrive")
	}

	s.refusals.takeUntold() // They are no fault of this command.
	pid, exited, err := s.start(command, streams.forCommand)
	if err != nil {
		return 0, err
	}
	go func() {
		for signal := syscall.Signal(0); messages.Decode(&signal) == nil; {
			s.children.signal(pid, signal)
		}
		s.children.signal(pid, syscall.SIGKILL) // If the command still runs, the CLI has killed the client.
	}()
	code = <-exited

	streams.flush()
	s.guard.Check()
	for _, refusal := range s.refusals.takeUntold() {
		fmt.Fprintf(streams.stderr, "[agentshim] %s\n", refusal.Advice(s.refusals.spec.Permission, s.refusals.spec.Home))
	}
	return code, nil
}

func (s *server) start(command request, streams []uintptr) (pid int, exited <-chan int, err error) {
	argv := toStrings(command.Args)
	dir := string(command.Dir)
	env := withVariables(toStrings(command.Env), s.env)
	program := argv[0]
	if filepath.Base(program) == program {
		if program, err = process.Find(program, valueOf(env, "PATH")); err != nil {
			return 0, nil, err
		}
	}
	attributes := &syscall.SysProcAttr{Setsid: true, Setctty: command.HasTerminal}
	pid, exited, err = s.children.start(program, argv, &syscall.ProcAttr{Dir: dir, Env: env, Files: streams, Sys: attributes})
	if err != nil {
		return 0, nil, fmt.Errorf("the sandbox cannot run %s in %s: %w", program, dir, err)
	}
	return pid, exited, nil
}

// withVariables lays changes over an environment. An empty value takes a variable out.
func withVariables(env []string, changes map[string]string) []string {
	env = slices.DeleteFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, isChanged := changes[name]
		return isChanged
	})
	for name, value := range changes {
		if value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func valueOf(env []string, name string) string {
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
