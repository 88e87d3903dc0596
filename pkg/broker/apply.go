package broker

import "github.com/agentshim/agentshim/pkg/job"

// pinToTask sends the job that applies a task's changes to the worker that ran the task, or to one that takes over from it.
// Any other worker may have other files at the same path.
func pinToTask(c *job.Conversation, task *job.TaskPlace) {
	c.OneShot = true
	c.LastWorker = task.Worker
	c.Workspace = task.Workspace
	c.Workspace.Pinned = true
}
