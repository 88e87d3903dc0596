// Package container runs a worker's agents in another container of its pod, which holds no secret. That needs no privilege
// and no kernel feature beyond those of any container.
//
//	worker     has the secrets, and all of the data folder
//	sandbox    runs the CLI, its commands and set-up commands. It can write the workspace, HOME and /tmp
//	tools      runs the worker's git on those files, and probes the CLI. It can only read them, and no agent runs there
//
// The first process of each of the last two is a server (Serve), which starts programs for the worker's Client. The containers'
// mounts are fixed, so one conversation at a time has its files in the mounted Folders. Sandbox moves them in and out.
package container
