package record

import (
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// A conversation has format 1 if it can, so that a gateway of the first release can go on accepting its messages during an upgrade.
// Such a gateway drops the fields that it does not know whenever it rewrites the record.
// What must survive that is therefore also stored in fields that it knows.

func conversationFormat(c *job.Conversation) int {
	if c.Checkpoint.Attachments.Head != nil {
		return formatPeople
	}
	if c.Recap.HasTurns() {
		return formatSteps
	}
	if c.Workspace.Origin != "" || c.Workspace.Subfolder != "" {
		return formatCopies
	}
	if c.Forked || len(c.Inherited.From) > 0 || len(c.Checkpoint.Bases) > 0 || len(c.Workspace.Sources) > 0 {
		return formatShared
	}
	return formatFirstRelease
}

func encodeConversation(c *job.Conversation) ([]byte, error) {
	stored := *c
	if hasNewerPacks(&c.Checkpoint) {
		stored.Workspace = addFalsePin(c.Workspace)
	}
	stored.Checkpoint.PushedCommits = slices.Concat(plainPushes(c.Checkpoint.Pushes), c.Checkpoint.PushedCommits)
	return marshal(&stored, c.Unknown)
}

func decodeConversation(payload []byte) (job.Conversation, error) {
	c, hasUnknown, err := unmarshal[job.Conversation](payload)
	if err != nil {
		return job.Conversation{}, err
	}
	if hasFalsePin(c.Workspace) {
		c.Workspace = removeFalsePin(c.Workspace)
		c.Checkpoint = restorePackFormats(c.Checkpoint)
	}
	c.Checkpoint.PushedCommits = trimPrefix(c.Checkpoint.PushedCommits, plainPushes(c.Checkpoint.Pushes))
	if hasUnknown {
		c.Unknown, err = findUnknownFields(payload, &c)
	}
	return c, err
}

// firstReleasePackFormat is the only format of packs and change sets that the first release reads.
const firstReleasePackFormat = 1

func hasNewerPacks(c *job.Checkpoint) bool {
	return max(c.Transcript.Format, c.Files.Format, c.Home.Format, c.Changes.Format) > firstReleasePackFormat
}

// restorePackFormats makes up for formats that the first release has dropped, so that the next write has the false pin again.
func restorePackFormats(c job.Checkpoint) job.Checkpoint {
	if hasNewerPacks(&c) {
		return c
	}
	for _, chain := range []*job.Chain{&c.Transcript, &c.Files, &c.Changes} {
		if chain.Head != nil {
			chain.Format = firstReleasePackFormat + 1
		}
	}
	return c
}

// addFalsePin keeps the first release's workers from claiming the jobs of a conversation whose packs they cannot read.
// They leave a pinned conversation to its last worker, which is a newer one, or none in the case of a fork.
//
// A true pin is in a folder of the user's, and so has a Directory and is not Private. A false pin breaks that rule.
// A copy of such a folder needs none, since its format keeps the first release away.
func addFalsePin(w job.Workspace) job.Workspace {
	if w.Pinned || w.Origin != "" {
		return w
	}
	w.Pinned = true
	if w.Directory != "" {
		w.Private = true
	}
	return w
}

func hasFalsePin(w job.Workspace) bool {
	return w.Pinned && w.Origin == "" && (w.Directory == "" || w.Private)
}

func removeFalsePin(w job.Workspace) job.Workspace {
	w.Pinned = false
	if w.Directory != "" {
		w.Private = false
	}
	return w
}

// plainPushes returns the commits to repeat in the first release's list of pushes, so that a later push can still build on them.
// It leaves out branches where other people's work was merged in. Building on such a commit alone would undo that work.
func plainPushes(pushes []job.PushRecord) []string {
	var commits []string
	for _, push := range pushes {
		merged := slices.ContainsFunc(pushes, func(other job.PushRecord) bool { return other.Branch == push.Branch && other.Own != "" })
		if !merged {
			commits = append(commits, push.Commit)
		}
	}
	return commits
}

// trimPrefix returns list without prefix, or list itself if it does not begin with prefix.
func trimPrefix(list, prefix []string) []string {
	if len(list) < len(prefix) || !slices.Equal(list[:len(prefix)], prefix) {
		return list
	}
	if len(list) == len(prefix) {
		return nil
	}
	return list[len(prefix):]
}
