// Package git reaches remote repositories for the worker, with one caller's rights. It keeps a copy of each, checks commits out
// from those, and pushes a conversation's work. Start at [Remotes].
//
// Package shadow sees what has changed in a workspace, package standalone keeps its repositories whole across a restore, and
// package gitcmd runs the git program for all three.
package git
