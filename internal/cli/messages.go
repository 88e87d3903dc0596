package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
)

const answerHelp = `Answer what a job waits for. With no answer and no flag, this shows it and asks you in the terminal.
Only there can you allow a call that leaves the sandbox.`

func steerJobCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "steer JOB [MESSAGE] [-]", Short: "Give a running job a message", Args: cobra.MinimumNArgs(1)}
	var paths []string
	addAttachFlag(cmd, &paths)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		attached, err := readAttachments(paths)
		if err != nil {
			return err
		}
		message, err := s.prompts.read(args[1:])
		if err != nil {
			return err
		}
		var result api.SteerResult
		steer := api.SteerJob{JobRef: api.JobRef{JobID: args[0]}, Text: message.text, Attached: attached}
		if err := s.client.Call(ctx, "steer_job", steer, &result); err != nil {
			return err
		}
		fmt.Fprintln(s.out, result.JobID, result.Status)
		s.err.printHint(result.Hint)
		return message.checkLateInput()
	})
	return cmd
}

func answerJobCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "answer JOB [ANSWER]",
		Short: "Answer a job's question, or decide on its approval",
		Long:  answerHelp,
		Args:  cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	allow := flags.Bool("allow", false, "allow the call; this needs --input")
	refuse := flags.Bool("refuse", false, "refuse the call, or leave the question to the agent")
	inputID := flags.String("input", "", "answer the input with this id, and no later one")
	var paths []string
	addAttachFlag(cmd, &paths)
	cmd.MarkFlagsMutuallyExclusive("allow", "refuse")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		attached, err := readAttachments(paths)
		if err != nil {
			return err
		}
		answer := api.AnswerJob{JobRef: api.JobRef{JobID: args[0]}, InputID: *inputID, Attachments: attached.Attachments}
		answer.Answer = strings.Join(args[1:], " ")
		if *allow || *refuse {
			answer.Allow = allow
		}
		return answerJob(ctx, s, answer)
	})
	return cmd
}

// answerJob completes an answer from the job's status, and from the terminal if it says nothing.
func answerJob(ctx context.Context, s *session, answer api.AnswerJob) error {
	var status api.JobStatus
	if err := s.client.Call(ctx, "check_job_status", answer.JobRef, &status); err != nil {
		return err
	}
	input := status.Input
	isGiven := answer.Answer != "" || answer.Allow != nil || len(answer.Attachments) > 0
	switch {
	case isGiven && answer.InputID != "":
		return postAnswer(ctx, s, "answer_job", answer)
	case input == nil:
		return fmt.Errorf("job %s is %s, and waits for no answer", status.JobID, status.Status)
	case answer.Allow != nil && *answer.Allow:
		// Otherwise this could allow a call that came after the one that was seen.
		return fmt.Errorf("--allow needs --input: the job waits for %s, which `agentshim jobs show %s` shows", input.ID, status.JobID)
	case isGiven:
		answer.InputID = input.ID
		return postAnswer(ctx, s, "answer_job", answer)
	case s.person == nil:
		return errors.New("there is no terminal to ask in: give the answer, --refuse, or --allow with --input")
	}
	return s.person.answer(ctx, s, status)
}

func postAnswer(ctx context.Context, s *session, tool string, answer api.AnswerJob) error {
	answer.WaitS = new(0.0)
	return s.client.Call(ctx, tool, answer, new(json.RawMessage))
}
