// Package forgetest starts forges for tests: the real Gitea, and mocks of GitHub and GitLab. Each has the repository team/app.
package forgetest

import "github.com/agentshim/agentshim/pkg/forge"

// Forge is a forge as the people around a pull request see it. Its methods fail the test if they cannot do their job.
type Forge interface {
	// Settings are the SHIM_ variables with which the product reaches it: SHIM_FORGES, and SHIM_GIT_TOKEN or the App's two.
	Settings() map[string]string
	// RepoURL is the http clone address of the private repository, with no login in it. Its default branch main has a README.md.
	RepoURL() string

	// Commit pushes a maintainer's commit with these files to an existing branch, and returns it.
	Commit(branch string, files map[string]string) string
	// Head returns a branch's commit, or "" if there is no such branch.
	Head(branch string) string
	// File returns a file's content on a branch, or "" if there is none.
	File(branch, path string) string

	// PullRequests returns all, open or closed, oldest first.
	PullRequests() []forge.PullRequest
	// Comment says something in the discussion.
	Comment(number int64, as Person, body string)
	// Review says something on a line, as the maintainer.
	Review(number int64, path string, line int64, body string)
	// Replies returns the comments that the product's account has posted, oldest first.
	Replies(number int64) []string
	// FailCheck reports a failed check for the pull request's present head. On Gitea, the log becomes a commit status's description.
	FailCheck(number int64, name, log string)
	Close(number int64)
}

// Person is the name of an account.
type Person string

const (
	// Maintainer may push to the repository.
	Maintainer Person = "maintainer"
	// Stranger may only read it, and comment.
	Stranger Person = "stranger"

	// product is the account whose token is in the Settings.
	product Person = "agentshim"
)

const (
	project = "team/app"
	// pageLimit is so small that a client which reads only the first page fails.
	pageLimit = 3
)

var firstFiles = map[string]string{"README.md": "# App\n"}
