package claude

import (
	"bufio"
	"bytes"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonl"
)

// A transcript has the messages as rows, each of which names its parent. It also has much that the CLI restores when it resumes:
// the permission mode, a worktree to change into, scheduled prompts, tool calls to run, and files for /rewind to write.
// Each version adds more of that, so these lists name what is kept, and not what is dropped.
var (
	// rowFields are in the CLI's own order, by which it finds the rows of a long transcript without parsing them.
	rowFields = []string{
		"parentUuid", "logicalParentUuid", "isSidechain", "promptId", "type", "subtype", "message", "attachment", "content", "level",
		"isMeta", "isVirtual", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage", "error", "compactMetadata",
		"requestId", "apiBlockIndex", "uuid", "timestamp", "rendered", "renderedRole", "toolUseResult", "sourceToolAssistantUUID",
		"sourceToolUseID", "userType", "entrypoint", "cwd", "sessionId", "version", "gitBranch",
	}
	// keptAttachments hold what the user typed or showed. The CLI makes the others anew, such as the description of the environment.
	keptAttachments = []string{
		"queued_command", "file", "directory", "pdf_reference", "compact_file_reference", "edited_text_file", "selected_lines_in_ide",
	}
	// plainTools leave no state in toolUseResult, which the CLI needs to show their results.
	plainTools = []string{"Bash", "Edit", "Glob", "Grep", "NotebookEdit", "Read", "WebFetch", "WebSearch", "Write"}
	// keptNotes are the types of the lines beside the rows that are kept: titles, the row to go on from, and shortened results.
	keptNotes = []string{"summary", "custom-title", "ai-title", "last-prompt", "content-replacement"}
)

// removedAttachment stands in for a row that is dropped, so that what names the row still finds it. The CLI ignores an unknown type.
const removedAttachment = `{"type":"removed_by_agentshim"}`

// rewriter makes a transcript with only the conversation of another.
type rewriter struct {
	fromID string
	to     agent.NativeSession
	// resultsPath matches the folder of long outputs where a message cites it, and newResultsPath is its new place. Both are JSON.
	resultsPath    *regexp.Regexp
	newResultsPath []byte
	// plainCalls has the IDs of the calls to plainTools.
	plainCalls map[string]bool
}

func newRewriter(fromID string, to agent.NativeSession, resultsDir string) *rewriter {
	quoted := jsonl.Record{}
	quoted.Set("", filepath.ToSlash(resultsDir))
	return &rewriter{
		fromID:         fromID,
		to:             to,
		resultsPath:    regexp.MustCompile(`/[^\s"\\]*/` + regexp.QuoteMeta(fromID) + `/` + toolResultsDir),
		newResultsPath: bytes.Trim(quoted[""], `"`),
		plainCalls:     map[string]bool{},
	}
}

func (r *rewriter) copy(from fs.FS, out *bufio.Writer) error {
	hasMessage := false
	err := jsonl.Each(from, r.fromID+sessionSuffix, func(line jsonl.Record) error {
		switch {
		case line["uuid"] != nil && line["parentUuid"] != nil:
			hasMessage = hasMessage || isMessage(line)
			jsonl.Write(out, r.rewriteRow(line), rowFields...)
		case slices.Contains(keptNotes, line.Text("type")):
			line.Set("sessionId", r.to.ID)
			jsonl.Write(out, line, "type")
		}
		return nil
	})
	if err == nil && !hasMessage {
		return agent.ErrNoMessages
	}
	return err
}

func isMessage(row jsonl.Record) bool {
	return row.Text("type") == "user" || row.Text("type") == "assistant"
}

func isKept(row jsonl.Record) bool {
	switch row.Text("type") {
	case "attachment":
		return slices.Contains(keptAttachments, row.Object("attachment").Text("type"))
	case "system":
		return row.Text("subtype") == "compact_boundary"
	}
	return isMessage(row)
}

func (r *rewriter) rewriteRow(row jsonl.Record) jsonl.Record {
	if isKept(row) {
		row = row.Only(rowFields...)
	} else {
		row = row.Only("parentUuid", "isSidechain", "uuid", "timestamp", "userType", "version")
		row.Set("type", "attachment")
		row["attachment"] = []byte(removedAttachment)
	}
	row.Set("sessionId", r.to.ID)
	row.Set("cwd", r.to.Dir)
	row.Set("entrypoint", "cli") // The CLI's list of sessions hides those of programs.

	blocks := jsonl.Field[[]jsonl.Record](row.Object("message"), "content")
	for _, block := range blocks {
		if block.Text("type") == "tool_use" {
			r.plainCalls[block.Text("id")] = slices.Contains(plainTools, block.Text("name"))
		}
	}
	if len(blocks) != 1 || !r.plainCalls[blocks[0].Text("tool_use_id")] {
		delete(row, "toolUseResult")
	}
	if r.fromID != r.to.ID && row.Text("type") == "user" && bytes.Contains(row["message"], []byte(toolResultsDir)) {
		row["message"] = r.resultsPath.ReplaceAllLiteral(row["message"], r.newResultsPath)
	}
	return row
}
