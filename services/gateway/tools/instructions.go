package tools

import (
	"fmt"
	"strings"
)

// The instructions name only tools that the connection is offered.

const (
	aboutContext = "An agent sees nothing of your own conversation, so give it all that it needs to know."

	aboutWorkspaces = "Give working_directory for a folder on the agent's machine, " +
		"or repo for a private clone of a git repository (repos for several). " +
		"With neither, a local server uses your current folder, and a remote one its default folder or an empty private workspace."

	aboutCopies = "Agents that edit one folder at once overwrite each other's work, so give each of them isolate. " +
		"It then works in a private copy, uncommitted files included, and apply_changes brings the result that you choose into the folder."

	aboutJobs = "Every call that runs an agent is a job, which goes on if the call returns early or breaks off. " +
		"Get its answer with wait_for_job, look at it with check_job_status, correct it with steer_job, or stop it with kill_job. " +
		"With interactive, a result may have the state waiting and an input, which answer_job answers. " +
		"Do not send the task again: find a lost job with list_jobs. " +
		"Use read_job for the rest of a cut answer, and for the diff of what a job changed."

	aboutParallelJobs = "To run jobs in parallel, start each with wait_s 0, and then call wait_for_jobs."

	aboutChecks = "Do not take an agent's word that tests pass: give the test command as verify, and a failure goes back to the agent. " +
		"For a hard task, best_of lets several agents compete."

	aboutReviews = "Use review for a list of findings on uncommitted changes, or on those since a base."
)

func instructions(o offer, askTools []string) string {
	paragraphs := []string{
		fmt.Sprintf("This server runs coding agents (%s) for you. %s", strings.Join(o.agents, ", "), aboutContext),
		fmt.Sprintf("Use send_message for work that may need a follow-up: pass the result's contextId to continue. "+
			"Its default permission is %s. A failed turn is reported in the result's state and rawError. "+
			"list_sessions finds earlier conversations, read_file reads their private workspaces, "+
			"rewind_session takes turns back, and reset_session deletes one.",
			o.turnPermission),
	}
	if len(askTools) > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf(
			"Use %s for a single task or a second opinion. The default permission is %s, and the call returns a jobId at once.",
			strings.Join(askTools, " or "), o.taskPermission))
	}
	paragraphs = append(paragraphs, aboutChecks, aboutReviews, aboutWorkspaces, aboutCopies, aboutJobs, aboutParallelJobs)
	if o.mayPush {
		paragraphs = append(paragraphs, "Work in a clone stays private until you publish it with push_branch or open_pull_request.")
	}
	paragraphs = append(paragraphs, "If an agent is unavailable, get_agent_card says why.")
	return strings.Join(paragraphs, "\n\n")
}

func instructionsForOneAgent(agent string) string {
	paragraphs := []string{
		fmt.Sprintf("This server runs the %s coding agent for you. %s", agent, aboutContext),
		fmt.Sprintf("Use ask_%s for a task or a second opinion. It returns a jobId at once, unless background is false.", agent),
		aboutReviews,
		aboutWorkspaces,
		aboutCopies,
		aboutJobs,
	}
	return strings.Join(paragraphs, "\n\n")
}
