package service

import (
	"bufio"
	"context"
	"errors"
	"io"
	"iter"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// storedPages yields the events that the texts hold, from that number on. No page is empty, and an error is the last that it yields.
func storedPages(ctx context.Context, blobs blob.Store, texts []job.Text, from int) iter.Seq2[job.Progress, error] {
	return func(yield func(job.Progress, error) bool) {
		readers := make([]io.Reader, len(texts))
		for i, text := range texts {
			readers[i] = text.Open(ctx, blobs)
		}
		lines := bufio.NewReader(io.MultiReader(readers...))
		next := 0
		for {
			events, err := nextEvents(lines)
			if err != nil {
				yield(job.Progress{}, err)
				return
			}
			if len(events) == 0 {
				return
			}
			wanted := events[min(max(from-next, 0), len(events)):]
			next += len(events)
			if len(wanted) > 0 && !yield(job.Progress{Events: wanted, Next: next}, nil) {
				return
			}
		}
	}
}

// nextEvents returns the events of about eventPageBytes of lines, or none at the end.
func nextEvents(lines *bufio.Reader) ([]job.Event, error) {
	var page strings.Builder
	for page.Len() < eventPageBytes {
		line, err := lines.ReadString('\n')
		page.WriteString(line)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return job.DecodeEvents(page.String())
}
