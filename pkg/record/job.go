package record

import (
	"encoding/json"

	"github.com/agentshim/agentshim/pkg/job"
)

// storedJob is a job as it is stored. Its own fields take the place of those that the job has under the same names.
type storedJob struct {
	job.Job
	Request storedRequest `json:"request"`
	// Replacement is encoded like any conversation, since it becomes one and takes its unknown fields along.
	Replacement json.RawMessage `json:"replacement,omitempty"`
}

// storedRequest says in the first release's terms what kind of job this is, and what its prompt is.
type storedRequest struct {
	job.Request
	OneShot bool `json:"oneShot,omitempty"`
	// Prompt holds a prompt of one text, and Parts any other.
	Prompt job.Text   `json:"prompt"`
	Parts  job.Prompt `json:"parts,omitempty"`
}

func encodeJob(j *job.Job) ([]byte, error) {
	stored := storedJob{Job: *j, Request: storeRequest(j.Request)}
	if j.Replacement != nil {
		replacement, err := encodeConversation(j.Replacement)
		if err != nil {
			return nil, err
		}
		stored.Replacement = replacement
	}
	return marshal(&stored, j.Unknown)
}

func decodeJob(payload []byte) (job.Job, error) {
	stored, hasUnknown, err := unmarshal[storedJob](payload)
	if err != nil {
		return job.Job{}, err
	}
	j := stored.Job
	j.Request = stored.Request.request()
	if stored.Replacement != nil && string(stored.Replacement) != "null" {
		replacement, err := decodeConversation(stored.Replacement)
		if err != nil {
			return job.Job{}, err
		}
		j.Replacement = &replacement
	}
	if hasUnknown {
		j.Unknown, err = findUnknownFields(payload, &stored)
	}
	return j, err
}

// jobFormat returns the lowest format that can hold a job as it is now.
// A job goes back to a lower format when it can, so that the first release can list it and read its outcome.
func jobFormat(j *job.Job) int {
	if j.Replacement == nil {
		return ownFormat(j)
	}
	// The first release would run it in the old conversation.
	return max(ownFormat(j), conversationFormat(j.Replacement), formatNewOptions)
}

// ownFormat leaves the job's replacement conversation aside.
func ownFormat(j *job.Job) int {
	switch {
	case !j.State.Final() && IsUnattended(j), j.Request.BestOf != nil:
		return formatUnattended
	case involvesPeople(j):
		return formatPeople
	case j.IsInterrupted() || !j.State.Final() && choosesRecovery(j.Request):
		return formatSteps
	case usesCopy(j.Request) || j.Result.Origin != "":
		return formatCopies
	case namesSeveralRepos(j.Request) || len(j.HeldBases) > 0:
		return formatShared
	case j.Result.Changes != nil && len(j.Result.Changes.Bases) > 0:
		return formatShared
	case len(j.Request.Prompt) > 0 && !isOneText(j.Request.Prompt):
		return formatPromptParts
	case j.Request.Push != nil && j.Request.Push.KeepCommits && isFirstInLine(j.State):
		return formatNewOptions // the first release would squash the commits
	default:
		return formatFirstRelease
	}
}

func involvesPeople(j *job.Job) bool {
	return j.Request.Prompt.HasAttachments() || !j.Inbox.IsZero() || j.Request.Interactive && !j.State.Final()
}

// NeedsNewerRelease reports whether the first release cannot read a job with that request, even while the job waits behind another.
func NeedsNewerRelease(request job.Request) bool {
	isForPeople := request.Interactive || request.Prompt.HasAttachments()
	return usesCopy(request) || namesSeveralRepos(request) || choosesRecovery(request) || isForPeople
}

// IsUnattended reports whether a job has a check, a limit or a sequel that the first release would leave out.
func IsUnattended(j *job.Job) bool {
	hasSequel := j.Request.NotifyURL != "" || len(j.Receivers) > 0 || j.Wakes != ""
	if push := j.Request.Push; push != nil && (push.Exact || push.PullRequest != nil) {
		return true
	}
	return hasSequel || j.Request.Verify != job.Verify{} || j.HasCostLimit()
}

func choosesRecovery(request job.Request) bool {
	return request.OnWorkerLost != "" || len(request.Fallback) > 0
}

func usesCopy(request job.Request) bool { return request.Isolate || request.Apply != nil }

// namesSeveralRepos reports whether a request is for a workspace with repositories in folders.
func namesSeveralRepos(request job.Request) bool {
	return len(request.Sources) > 0 || (request.Push != nil && request.Push.Repo != "")
}

// isFirstInLine reports whether a job is unfinished and waits behind no other. A worker reads the job that is queued
// behind its own when it finishes, so making that one unreadable would cost a turn.
func isFirstInLine(state job.State) bool { return state != job.Queued && !state.Final() }

func isOneText(prompt job.Prompt) bool { return len(prompt) == 1 && prompt[0].Type == job.TextPart }

func storeRequest(request job.Request) storedRequest {
	stored := storedRequest{Request: request, OneShot: request.Kind.IsOneShot()}
	if isOneText(request.Prompt) {
		stored.Prompt = request.Prompt[0].Content
	} else {
		stored.Parts = request.Prompt
	}
	return stored
}

func (s *storedRequest) request() job.Request {
	request := s.Request
	request.Kind = s.kind()
	switch {
	case len(s.Parts) > 0:
		request.Prompt = s.Parts
	case s.Prompt != job.Text{}:
		request.Prompt = job.Prompt{{Type: job.TextPart, Content: s.Prompt}}
	}
	return request
}

// kind works out the kind of a job that the first release has written, or has rewritten without it.
func (s *storedRequest) kind() job.Kind {
	switch {
	case s.Kind != "":
		return s.Kind
	case s.Push != nil:
		return job.KindPush
	case s.Review != nil:
		return job.KindReview
	case s.OneShot:
		return job.KindTask
	default:
		return job.KindTurn
	}
}
