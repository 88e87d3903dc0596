package pullrequest

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/pkg/job"
)

// hostileText is what an agent or a test's output could say in order to pass for our own words.
func hostileText(t *rapid.T, name string) string {
	pieces := []string{"\n", "\r", "\r\n", " ", "```", "a", "@team", "/merge", ownMark, verifiedMark, unverifiedMark, endMark}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 12).Draw(t, name), "")
}

func TestNoOutputChangesTheVerdictOrOutlivesItsEvidence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const description = ownMark + "\nCloses #7."
		body := description
		for range 3 {
			evidence := Evidence{Commit: "abc", HasOthersWork: rapid.Bool().Draw(t, "others"), Verification: &job.Verification{
				Passed:        rapid.Bool().Draw(t, "passed"),
				Command:       hostileText(t, "command"),
				Output:        hostileText(t, "output"),
				ChangedChecks: []string{hostileText(t, "path")},
			}}
			body = withEvidence(body, evidence)
			if saysVerified(body) != evidence.Holds() || body != withEvidence(description, evidence) {
				t.Fatalf("for %+v, the description is %q", evidence.Verification, body)
			}
		}
	})
}

func TestAReplyMentionsNobodyAndGivesTheForgeNoCommand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		round := &job.Round{ID: "1", Reply: &job.RoundReply{Summary: "Done.", Answer: hostileText(t, "answer")}}
		reply := replyMarkdown(round)
		// GitLab runs a line that begins with a slash as a quick action.
		if !isOurs(reply) || strings.Contains(reply, "@team") || strings.Contains(reply, "\n/") || strings.Contains(reply, "\r") {
			t.Fatalf("the reply is %q", reply)
		}
	})
}
