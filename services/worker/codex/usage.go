package codex

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentshim/agentshim/pkg/job"
)

// tokenUsage is what the CLI says after each response of the model, and repeats on many other occasions.
type tokenUsage struct {
	Last  tokens `json:"last"`
	Total tokens `json:"total"`
}

type tokens struct {
	Input  int64 `json:"inputTokens"`
	Cached int64 `json:"cachedInputTokens"`
	Output int64 `json:"outputTokens"`
}

func (t tokens) usage() job.Usage {
	return job.Usage{InputTokens: t.Input, CachedTokens: t.Cached, OutputTokens: t.Output}
}

// threadUsage follows a thread's running total.
type threadUsage struct {
	total job.Usage
	// isKnown is false for a resumed thread until the CLI has stated its total.
	isKnown bool
}

// update returns what has been spent since the last update. The total starts again from zero when
// the context is full.
func (t *threadUsage) update(now tokenUsage) job.Usage {
	spent := now.Last.usage()
	if t.isKnown {
		spent = excess(now.Total.usage(), t.total)
	}
	t.total = now.Total.usage()
	t.isKnown = true
	return spent
}

// excess returns by how much each of a's counts is above b's.
func excess(a, b job.Usage) job.Usage {
	return job.Usage{
		InputTokens:  max(a.InputTokens-b.InputTokens, 0),
		CachedTokens: max(a.CachedTokens-b.CachedTokens, 0),
		OutputTokens: max(a.OutputTokens-b.OutputTokens, 0),
	}
}

// transcript is the thread's file. We read it only for usage that the CLI does not announce: that
// of a compaction by the API, and that of the last response before the CLI died.
type transcript struct{ home, path string }

func (t transcript) size() int64 {
	info, err := os.Stat(t.path)
	if err != nil {
		return 0 // the first turn makes it
	}
	return info.Size()
}

// usageAfter adds up the usage that is recorded after an offset. What it cannot read counts as none.
func (t transcript) usageAfter(offset int64) job.Usage {
	home, err := os.OpenRoot(t.home)
	if err != nil {
		return job.Usage{}
	}
	defer home.Close()
	name, err := filepath.Rel(t.home, t.path)
	if err != nil {
		return job.Usage{}
	}
	file, err := home.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // an agent could swap it for a pipe
	if err != nil {
		return job.Usage{}
	}
	defer file.Close()
	const maxTurnBytes = 1 << 30
	return sumUsageRecords(io.NewSectionReader(file, offset, maxTurnBytes))
}

func sumUsageRecords(lines io.Reader) (sum job.Usage) {
	const recordType = "token_usage_record"
	reader := bufio.NewReaderSize(lines, 64<<10)
	for {
		line, err := reader.ReadSlice('\n')
		isTooLong := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = reader.ReadSlice('\n')
		}
		if err != nil {
			return sum
		}
		if isTooLong || !bytes.Contains(line, []byte(recordType)) {
			continue
		}
		var record struct {
			Type    string `json:"type"`
			Payload struct {
				Usage struct {
					Input  int64 `json:"input_tokens"`
					Cached int64 `json:"cached_input_tokens"`
					Output int64 `json:"output_tokens"`
				} `json:"usage"`
			} `json:"payload"`
		}
		if json.Unmarshal(line, &record) == nil && record.Type == recordType {
			sum.Add(tokens(record.Payload.Usage).usage())
		}
	}
}

// turnUsage emits a turn's usage as it becomes known, from the CLI's word or from its transcript.
type turnUsage struct {
	emit               func(job.Event)
	announced, emitted job.Usage
}

func (t *turnUsage) announce(spent job.Usage) {
	t.announced.Add(spent)
	t.raiseTo(t.announced)
}

func (t *turnUsage) raiseTo(total job.Usage) {
	more := excess(total, t.emitted)
	if more != (job.Usage{}) {
		t.emitted.Add(more)
		t.emit(job.Event{Kind: job.EventUsage, Usage: more})
	}
}
