package codex

import (
	"bufio"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonl"
)

// maxForks bounds the rollouts that one thread's history lies in.
const maxForks = 100

// keptEvents show the conversation on a terminal, count its tokens, or take turns back.
var keptEvents = []string{
	"task_started", "task_complete", "turn_aborted", "item_completed", "token_count", "thread_rolled_back",
	"user_message", "agent_message", "agent_reasoning", "context_compacted", "entered_review_mode", "exited_review_mode",
}

// rewriter makes one rollout with only the conversation of a thread.
//
// When it resumes, the CLI restores the sandbox, the approval policy, the provider and the writable folders from a rollout's other
// records. Without those it takes the user's settings, and gives the model its tools and instructions anew. So the old ones,
// which are the items in the developer's role, are dropped too.
type rewriter struct {
	sessions fs.FS
	to       agent.NativeSession
	out      *bufio.Writer

	// written counts the records, which must be numbered without a gap.
	written    int
	hasMessage bool
}

func (r *rewriter) copy(file, provider string) error {
	header, err := readHeader(r.sessions, file)
	if err != nil {
		return err
	}
	meta := header.Object("payload").Only("originator", "cli_version", "history_mode")
	meta.Set("id", r.to.ID)
	meta.Set("session_id", r.to.ID)
	meta.Set("timestamp", time.Now().UTC().Format("2006-01-02T15:04:05.000Z"))
	meta.Set("cwd", r.to.Dir)
	meta.Set("source", "cli")
	if provider != "" {
		meta.Set("model_provider", provider)
	}
	r.write(header, meta)
	if err := r.copyHistory(file, math.MaxInt64, maxForks); err != nil {
		return err
	}
	if !r.hasMessage {
		return agent.ErrNoMessages
	}
	return nil
}

// copyHistory copies the records before an ordinal. A fork's rollout has only its own, and names the rollout with the earlier ones.
func (r *rewriter) copyHistory(file string, end int64, forksLeft int) error {
	header, err := readHeader(r.sessions, file)
	if err != nil {
		return err
	}
	if base := header.Object("payload").Object("history_base"); base != nil {
		if err := r.copyBase(base, end, forksLeft); err != nil {
			return err
		}
	}
	return jsonl.Each(r.sessions, file, func(record jsonl.Record) error {
		if jsonl.Field[int64](record, "ordinal") >= end {
			return fs.SkipAll
		}
		if payload := r.keptPayload(record); payload != nil {
			r.write(record, payload)
		}
		return nil
	})
}

func (r *rewriter) copyBase(base jsonl.Record, end int64, forksLeft int) error {
	id := base.Text("thread_id")
	if !agent.IsSessionID(id) || forksLeft == 0 {
		return fmt.Errorf("the thread is a fork of no valid thread, or of over %d in a row", maxForks)
	}
	names := agent.GlobNewestFirst(r.sessions, anyRollout+id+rolloutType)
	if len(names) == 0 {
		return fmt.Errorf("the thread is a fork of %s, which is missing: if it is archived, run `codex unarchive %[1]s`", id)
	}
	return r.copyHistory(names[0], min(end, jsonl.Field[int64](base, "end_ordinal_exclusive")), forksLeft-1)
}

// keptPayload returns what is kept of a record, or nil.
func (r *rewriter) keptPayload(record jsonl.Record) jsonl.Record {
	payload := record.Object("payload")
	switch kind := record.Text("type"); {
	case payload == nil:
	case kind == "response_item" && !isInstruction(payload):
		r.hasMessage = true
		return payload
	case kind == "compacted":
		r.hasMessage = true
		return keptCompaction(payload)
	case kind == "event_msg" && slices.Contains(keptEvents, payload.Text("type")):
		if payload["thread_id"] != nil {
			payload.Set("thread_id", r.to.ID)
		}
		return payload
	}
	return nil
}

func isInstruction(item jsonl.Record) bool {
	return item.Text("role") == "developer" || item.Text("role") == "system"
}

// keptCompaction returns a compaction with the items that take the place of all earlier ones, and without its settings.
func keptCompaction(payload jsonl.Record) jsonl.Record {
	kept := payload.Only("message", "window_number", "first_window_id", "previous_window_id", "window_id")
	if items := jsonl.Field[[]jsonl.Record](payload, "replacement_history"); items != nil {
		kept.Set("replacement_history", slices.DeleteFunc(items, isInstruction))
	}
	return kept
}

func (r *rewriter) write(record, payload jsonl.Record) {
	record = record.Only("timestamp", "ordinal", "type", "metadata")
	record.Set("payload", payload)
	if record["ordinal"] != nil { // An older CLI's records have none.
		record.Set("ordinal", r.written)
	}
	r.written++
	jsonl.Write(r.out, record, "timestamp", "ordinal", "type", "payload")
}
