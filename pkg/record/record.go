// Package record is the stored form of jobs, conversations and the broker's other records.
package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/job"
)

// ErrNewerFormat means that a record has a format that this release does not know.
var ErrNewerFormat = errors.New("a newer agentshim wrote this record: upgrade this one")

const (
	firstFormat = 1
	// replacingFormat is a job's format while it has a Replacement. A release that does not know of those
	// then leaves the job alone, where it would run it in the old conversation.
	replacingFormat = 2
	newestFormat    = replacingFormat
)

// storedJob adds what format 1 has in place of a kind and of a prompt's parts.
type storedJob struct {
	*job.Job
	Request struct {
		job.Request
		OneShot bool     `json:"oneShot,omitempty"`
		Prompt  job.Text `json:"prompt"`
	} `json:"request"`
}

// Encode returns the stored form of a record, which is a pointer to a struct.
func Encode(value any) ([]byte, error) {
	format := firstFormat
	if j, ok := value.(*job.Job); ok {
		stored := storedJob{Job: j}
		stored.Request.Request = j.Request
		stored.Request.OneShot = j.Request.Kind.IsOneShot()
		if len(j.Request.Prompt) > 1 {
			return nil, errors.New("a prompt of several parts cannot be stored")
		}
		if len(j.Request.Prompt) == 1 {
			stored.Request.Prompt = j.Request.Prompt[0].Content
		}
		if j.Replacement != nil {
			format = replacingFormat
		}
		value = stored
	}
	fields, err := json.Marshal(value)
	return fmt.Appendf(nil, `{"format":%d,%s`, format, bytes.TrimPrefix(fields, []byte("{"))), err
}

// Decode reads a stored record into a pointer to a struct.
func Decode(data []byte, into any) error {
	var format int
	if _, err := fmt.Sscanf(string(data[:min(len(data), 32)]), `{"format":%d`, &format); err != nil {
		return fmt.Errorf("read a stored record: %w", err)
	}
	if format > newestFormat {
		return ErrNewerFormat
	}
	j, ok := into.(*job.Job)
	if !ok {
		return json.Unmarshal(data, into)
	}
	stored := storedJob{Job: j}
	if err := json.Unmarshal(data, &stored); err != nil {
		return fmt.Errorf("read a stored record: %w", err)
	}
	j.Request = stored.Request.Request
	if stored.Request.Prompt.Size() > 0 {
		j.Request.Prompt = job.Prompt{{Type: job.TextPart, Content: stored.Request.Prompt}}
	}
	switch {
	case j.Request.Kind != "":
	case j.Request.Push != nil:
		j.Request.Kind = job.KindPush
	case j.Request.Review != nil:
		j.Request.Kind = job.KindReview
	case stored.Request.OneShot:
		j.Request.Kind = job.KindTask
	default:
		j.Request.Kind = job.KindTurn
	}
	return nil
}
