package broker

import (
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

// ErrForkExists means that a fork was given the ID of a conversation that exists.
var ErrForkExists = errors.New("a fork is a new context, and one with this context_id exists: choose another")

var errNoTurnToFork = job.Errorf(job.Busy, "the conversation to fork has not finished a turn yet: wait for that")

const (
	// A fork with more than manyAncestors has the collector find out which of them it really needs.
	manyAncestors = 16
	// maxAncestors bounds the conversations whose blobs one fork needs, since its record and its commit name each.
	maxAncestors = 1000
)

// Fork names the conversation that a new one goes on from. The two share what is stored up to then, so nothing is copied.
type Fork struct {
	// Source is a conversation of the same caller. If it has a turn running, the fork goes on from the turn before.
	Source job.Address
	// AllowedRepos is SHIM_ALLOWED_REPOS. With the request's Access, it decides whether the caller may still use the source's bases.
	AllowedRepos []string
	// Turn, unless it is 0, is the source's turn to go on from.
	Turn int
	// History gives a fork that cannot have the source's session a recap of it.
	History bool

	told forkRecap
}

// fork makes a new conversation go on from the last checkpoint of the submission's source.
func (t *txn) fork(c *job.Conversation, submission *Submission) error {
	current := t.conversation(submission.Fork.Source)
	source, err := t.asOf(current, submission.Fork.Turn)
	if err != nil {
		return err
	}
	if err := checkForkable(source, submission); err != nil {
		return err
	}
	if t.isInFirstTurn(source) {
		return errNoTurnToFork
	}
	c.Workspace = forkedWorkspace(source.Workspace)
	if keepsSession(submission) {
		c.Checkpoint = detach(source.Checkpoint)
		c.Turns = source.Turns
		c.Recap = source.Recap
	} else {
		c.Checkpoint = withoutSession(detach(source.Checkpoint))
		if err := giveRecap(c, source, submission); err != nil {
			return err
		}
	}
	if !keepsChanges(c, source, submission) {
		c.Checkpoint.Changes = job.Chain{}
	}
	c.Checkpoint.Revision = job.NewToken()
	return t.inherit(c, current)
}

// asOf returns a copy of a conversation as it was after that turn, or the conversation itself for turn 0.
func (t *txn) asOf(c *job.Conversation, turn int) (*job.Conversation, error) {
	if turn == 0 || !isListed(c) {
		return c, nil
	}
	checkpoint, err := t.backTo(c, turn)
	earlier := *c
	earlier.Checkpoint = checkpoint
	earlier.Turns = turn
	earlier.Jobs = nil
	return &earlier, err
}

// forkNotes returns what the caller of a fork's first job has to know of the fork.
func forkNotes(submission *Submission) []string {
	notes := recapNotes(submission)
	if submission.Fork != nil && submission.Fork.Turn != 0 && submission.Request.Directory != "" {
		notes = append(notes, FilesNotRewound)
	}
	return notes
}

// isInFirstTurn reports whether all that a conversation has lies in the steps of an unfinished turn.
// Its revision does not show that, since a crash draws a new one.
func (t *txn) isInFirstTurn(c *job.Conversation) bool {
	if len(c.Jobs) == 0 || c.Checkpoint.Chains() != (job.Chains{}) {
		return false
	}
	j := t.job(c.Jobs[0])
	return j != nil && j.Turn == 1 && j.Resumption.Crashes > 0
}

// forkedWorkspace returns a fork's workspace before its first turn. A folder of the user's is named by the fork's job.
func forkedWorkspace(source job.Workspace) job.Workspace {
	return job.Workspace{
		Private:   source.Directory == "",
		Source:    source.Source,
		Sources:   source.Sources,
		Origin:    source.Origin,
		Subfolder: source.Subfolder,
	}
}

// keepsSession reports whether a fork gets its source's transcript.
// Another agent cannot read that, and a review is meant to see only the files.
func keepsSession(submission *Submission) bool {
	return submission.Fork.Source.Agent == submission.Conversation.Agent && !submission.Request.Kind.IsOneShot()
}

// keepsChanges reports whether a fork needs its source's change sets.
func keepsChanges(fork, source *job.Conversation, submission *Submission) bool {
	if fork.OneShot {
		return source.Workspace.Origin != "" // a review compares a copy with what they say it began as
	}
	// A new copy of the source's folder begins with what the source has changed there.
	return source.Workspace.Directory == "" || !submission.Request.Isolate
}

func checkForkable(source *job.Conversation, submission *Submission) error {
	switch {
	case !isListed(source):
		return job.Errorf(job.SessionLost, "the conversation to fork has just been deleted")
	case source.Checkpoint.Unsaved:
		return job.Errorf(job.StoreError, "the last turn of the conversation to fork could not be saved: send it another first")
	case source.Checkpoint.Revision == "":
		return errNoTurnToFork
	case source.Workspace.Directory != submission.Request.Directory:
		return job.Errorf(job.Busy, "the conversation to fork has just moved to another folder: send the call again")
	}
	return repo.CheckBases(source.Checkpoint.Bases, submission.Fork.AllowedRepos, submission.Request.Access)
}

// detach returns a checkpoint without what belongs to its conversation as a whole: the pushes, and the sessions of other turns.
func detach(checkpoint job.Checkpoint) job.Checkpoint {
	checkpoint.Pushes = nil
	checkpoint.PushedCommits = nil
	checkpoint.History = checkpoint.History.WithoutSessions()
	return checkpoint
}

func withoutSession(checkpoint job.Checkpoint) job.Checkpoint {
	checkpoint.SessionID = ""
	checkpoint.Answered = false
	checkpoint.Undone = nil
	checkpoint.Transcript = job.Chain{}
	checkpoint.History = job.History{}
	return checkpoint
}

// inherit makes a fork hold the chains of its first checkpoint.
func (t *txn) inherit(fork, source *job.Conversation) error {
	chains := fork.Checkpoint.Chains()
	if chains == (job.Chains{}) {
		return nil
	}
	if len(source.Inherited.From) >= maxAncestors {
		return job.Errorf(job.QuotaExceeded,
			"the conversation to fork rests on %d others, which is the limit: go on in it, or begin a new one", maxAncestors)
	}
	if !source.Forked {
		if t.isRunByFirstRelease(source) {
			return errRunByFirstRelease
		}
		source.Forked = true
		t.account(source)
	}
	fork.Inherited = job.Inheritance{From: append(slices.Clone(source.Inherited.From), source.UID), Chains: chains}
	return nil
}

// shortenAncestry has the collector visit a fork that has just become a conversation, if it names many others.
func (t *txn) shortenAncestry(c *job.Conversation) {
	if isListed(c) && len(c.Inherited.From) > manyAncestors {
		t.collectAt(t.now, c)
	}
}
