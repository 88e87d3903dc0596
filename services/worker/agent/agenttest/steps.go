package agenttest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// ModelHost stands in a transcript for the address of the model API.
const ModelHost = "model.test"

// Start is a step that starts a CLI, and first kills the one before it.
type Start struct {
	// Permission is full by default.
	Permission job.Permission `json:"permission,omitempty"`
	Schema     string         `json:"schema,omitempty"`
	// Resume resumes the conversation of the CLI before, and SessionID one with that ID.
	Resume    bool   `json:"resume,omitempty"`
	SessionID string `json:"sessionId,omitempty"`
}

// Run is a step that takes a turn.
type Run struct {
	// Prompt holds directives for the scripted model, in one text part for each string.
	Prompt []string        `json:"prompt"`
	Model  string          `json:"model,omitempty"`
	Effort string          `json:"effort,omitempty"`
	Schema json.RawMessage `json:"schema,omitempty"`
	// CancelAt ends the turn's context at the first event of that kind, and KillAt kills the CLI there.
	CancelAt job.EventKind `json:"cancelAt,omitempty"`
	KillAt   job.EventKind `json:"killAt,omitempty"`
}

// Outcome is what a step came to.
type Outcome struct {
	Events []job.Event
	Result agent.Result
	Err    error
}

// Machine is where the steps are taken: beside the real CLI, or beside its transcript.
type Machine struct {
	// Root is an empty folder, for the workspace and the homes.
	Root string
	// ModelAddress is the model API's host and port.
	ModelAddress string
	// Spawn starts the CLI. The process adds to the log each line that it hands to the adapter.
	Spawn func(log *Log, launch agent.Launch, env map[string]string, command []string) (agent.Process, error)
}

// TakeSteps calls the adapter as the steps say. It returns the whole transcript, and an outcome for each step.
// Its error is about the steps themselves, since the adapter's errors are part of the outcomes.
func TakeSteps(ctx context.Context, adapter agent.Adapter, machine Machine, steps Transcript) (Transcript, []Outcome, error) {
	c := &caller{adapter: adapter, machine: machine, log: &Log{root: machine.Root}}
	defer c.killCLI()
	var outcomes []Outcome
	for _, step := range steps {
		c.log.Add(step.Kind, step.Text)
		outcome, err := c.take(ctx, step)
		if err != nil {
			return c.log.entries, outcomes, fmt.Errorf("step %q: %w", step, err)
		}
		outcomes = append(outcomes, outcome)
	}
	return c.log.entries, outcomes, nil
}

// caller uses an adapter as the worker does, and logs what the adapter does.
type caller struct {
	adapter agent.Adapter
	machine Machine
	log     *Log

	cli     agent.Process
	session agent.Session
	// events are those of the step that is being taken. An interrupt's come through the Emit of the turn before it.
	events []job.Event
}

func (c *caller) take(ctx context.Context, step Entry) (Outcome, error) {
	c.events = nil
	if step.Kind == KindStart {
		var start Start
		if err := decodeStep(step, &start); err != nil {
			return Outcome{}, err
		}
		return c.start(ctx, start)
	}
	if c.session == nil {
		return Outcome{}, errors.New("no CLI has started")
	}
	if step.Kind == KindInterrupt {
		c.session.Interrupt(ctx)
		return Outcome{Events: c.events}, nil
	}
	var run Run
	if err := decodeStep(step, &run); err != nil {
		return Outcome{}, err
	}
	return c.run(ctx, run), nil
}

func decodeStep(step Entry, options any) error {
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(step.Text, "{}")))
	decoder.DisallowUnknownFields()
	return decoder.Decode(options)
}

func (c *caller) killCLI() {
	if c.cli != nil {
		c.cli.Kill()
		c.cli = nil
	}
}

func (c *caller) start(ctx context.Context, step Start) (Outcome, error) {
	c.killCLI()
	if step.Resume && c.session != nil {
		step.SessionID = c.session.ID()
	}
	c.session = nil
	launch, err := c.launch(step)
	if err != nil {
		return Outcome{}, err
	}
	session, err := c.adapter.Start(ctx, launch)
	if err != nil {
		c.log.Add(KindReturn, Encode(describeReturn(agent.Result{}, err)))
		return Outcome{Err: err}, nil
	}
	c.session = session
	c.log.Add(KindReturn, Encode(returned{SessionID: session.ID()}))
	return Outcome{}, nil
}

// launch makes the CLI's folders, and describes a user who has a key and no settings.
func (c *caller) launch(step Start) (agent.Launch, error) {
	about := c.adapter.Describe()
	modelURL, err := url.Parse(about.API.DefaultURL)
	if err != nil {
		return agent.Launch{}, err
	}
	modelURL.Scheme = "http"
	modelURL.Host = c.machine.ModelAddress
	launch := agent.Launch{
		Host: agent.Host{
			Env:      map[string]string{about.API.Keys[0]: "dummy-key", about.API.URL: modelURL.String()},
			UserHome: filepath.Join(c.machine.Root, "user"),
		},
		Permission:  cmp.Or(step.Permission, job.Full),
		Instruction: "Answer briefly.",
		Dir:         filepath.Join(c.machine.Root, "workspace"),
		Home:        filepath.Join(c.machine.Root, "home"),
		Temp:        filepath.Join(c.machine.Root, "tmp"),
		Rules:       agent.Rules{Temp: filepath.Join(c.machine.Root, "tmp")},
		Schema:      step.Schema,
		SessionID:   step.SessionID,
		Program:     about.Name,
		Find:        func(string) (string, error) { return "", exec.ErrNotFound },
		Version:     func(context.Context) string { return clis.Tested(about.Package) },
	}
	launch.Spawn = func(env map[string]string, command ...string) (agent.Process, error) {
		c.log.Add(KindSpawn, Encode(map[string]any{"command": command, "env": env}))
		cli, err := c.machine.Spawn(c.log, launch, env, command)
		if err != nil {
			return nil, err
		}
		c.cli = cli
		return loggedInput{Process: cli, log: c.log}, nil
	}
	for _, dir := range []string{launch.UserHome, launch.Dir, launch.Home, launch.Temp} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return agent.Launch{}, err
		}
	}
	return launch, nil
}

func (c *caller) run(ctx context.Context, step Run) Outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	emit := func(event job.Event) {
		c.events = append(c.events, event)
		c.log.Add(KindEvent, Encode(describeEvent(event)))
		switch event.Kind {
		case step.CancelAt:
			cancel()
		case step.KillAt:
			c.killCLI()
		}
	}
	turn := agent.Turn{Prompt: job.TextPrompt(step.Prompt...), Model: step.Model, Effort: step.Effort, Schema: step.Schema, Emit: emit}
	result, err := c.session.Run(ctx, turn)
	c.log.Add(KindReturn, Encode(describeReturn(result, err)))
	return Outcome{Events: c.events, Result: result, Err: err}
}

// loggedInput is a process that logs what is sent to it.
type loggedInput struct {
	agent.Process
	log *Log
}

// Send sorts the keys for the log, so that it makes no difference whether the adapter uses a struct or a map.
func (p loggedInput) Send(ctx context.Context, message any) error {
	sorted, err := Decode([]byte(Encode(message)))
	if err != nil {
		return err
	}
	p.log.Add(KindSend, Encode(sorted))
	return p.Process.Send(ctx, message)
}
