package pullrequest

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// Forges keep these comments in a text, and do not show them.
const (
	markPrefix     = "<!-- agentshim"
	ownMark        = markPrefix + " -->"
	verifiedMark   = markPrefix + ": verified -->"
	unverifiedMark = markPrefix + ": unverified -->"
	endMark        = markPrefix + ": end -->"
)

var (
	// Only a mark at the start of a line counts, since all that we quote is indented.
	evidenceSection = regexp.MustCompile(`(?ms)^` + markPrefix + `: (un)?verified -->.*?^` + endMark)
	verifiedLine    = regexp.MustCompile(`(?m)^` + verifiedMark)
	lineEnds        = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// isOurs goes by the text, since the token may be that of a person who also writes under that name.
func isOurs(markdown string) bool { return strings.HasPrefix(markdown, markPrefix) }

func saysVerified(body string) bool { return verifiedLine.MatchString(body) }

func replyMark(round *job.Round) string { return markPrefix + ": " + round.ID + " -->" }

// Evidence is what is known of a pushed commit.
type Evidence struct {
	Commit string
	// Verification is nil unless one has run on exactly the conversation's files.
	Verification *job.Verification
	// HasOthersWork says that the commit has more than those.
	HasOthersWork bool
}

// Holds reports whether the commit's very files have passed.
func (e Evidence) Holds() bool {
	return e.Verification != nil && e.Verification.Passed && !e.HasOthersWork
}

func (e Evidence) markdown() string {
	mark := unverifiedMark
	var verdict string
	switch v := e.Verification; {
	case e.Holds():
		mark = verifiedMark
		verdict = "**Verified.** agentshim has run this on the files of %s, and it has passed:"
	case v == nil:
		verdict = "**Not verified.** No check has run on the files of %s."
	case v.Passed:
		verdict = "**Not verified.** This has passed, but without the other people's changes that %s has:"
	default:
		verdict = "**Failed.** agentshim has run this on the work in %s, and it has ended with exit status " + fmt.Sprint(v.ExitCode) + ":"
	}
	blocks := []string{mark, "### Verification", fmt.Sprintf(verdict, e.Commit)}
	if v := e.Verification; v != nil {
		blocks = append(blocks, asCode("$ "+v.Command+"\n"+v.Output))
		if len(v.ChangedChecks) > 0 {
			blocks = append(blocks, "The agent has changed these tests and CI files:", asCode(strings.Join(v.ChangedChecks, "\n")))
		}
	}
	return strings.Join(append(blocks, endMark), "\n\n")
}

// withEvidence ends a description with the evidence, in place of any earlier.
func withEvidence(body string, evidence Evidence) string {
	return strings.TrimSpace(strings.TrimSpace(evidenceSection.ReplaceAllString(body, "")) + "\n\n" + evidence.markdown())
}

func replyMarkdown(round *job.Round) string {
	reply := round.Reply
	blocks := []string{replyMark(round), reply.Summary}
	if reply.Problem != "" {
		blocks = append(blocks, asCode(reply.Problem))
	}
	if reply.Answer != "" {
		// A zero-width space keeps the agent from calling on people, and on bots that obey a mention.
		blocks = append(blocks, "The agent says:", prefixLines("> ", strings.ReplaceAll(reply.Answer, "@", "@\u200b")))
	}
	return strings.Join(blocks, "\n\n")
}

// asCode indents a text, since it could end a fence.
func asCode(text string) string { return prefixLines("    ", text) }

func prefixLines(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimSpace(lineEnds.Replace(text)), "\n", "\n"+prefix)
}
