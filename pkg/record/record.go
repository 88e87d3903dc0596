// Package record is the stored form of jobs, conversations and idempotency links. docs/formats.md describes it.
//
// A record is a JSON object that begins with the header {"format":N. A reader checks the header before it parses anything else.
// Adding a field needs no new format, since a process keeps the fields that it does not know. A higher format is for records
// that an older process would get wrong, so each record is written in the lowest format that can hold it.
package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/agentshim/agentshim/pkg/job"
)

// ErrNewerFormat means that a record has a format that this release does not know.
var ErrNewerFormat = errors.New("a newer agentshim wrote this record: upgrade this one")

const (
	// formatFirstRelease is the only format that the first release reads.
	formatFirstRelease = 1
	// formatNewOptions is a job that the first release would run wrongly, by ignoring one of its options.
	formatNewOptions = 2
	// formatPromptParts is a job whose prompt is more than one text.
	formatPromptParts = 3
	// formatShared is a record that has several repositories, or shares blobs with others. The first release would drop
	// the fields that say so, and would delete blobs that others hold.
	formatShared = 4
	// formatCopies is a record about a copy of a user's folder, or a job that applies changes. An older worker would
	// run the agent in the folder itself. It is also a conversation that works in a subfolder, which an older process would forget.
	formatCopies = 5
	// formatSteps is an unfinished job that was interrupted, or that says what an interruption is to do.
	// An older worker would send the prompt again, and an older gateway would forget that choice.
	// It is also a conversation whose agent has yet to get its recap, which an older worker would leave out.
	formatSteps = 6
	// formatPeople is a record with attachments or messages, or an unfinished job that may wait for its caller.
	// An older process would leave them out, and would not delete their blobs.
	formatPeople = 7
	// formatUnattended is a job with a check, a limit or a follow-up that an older process would leave out.
	formatUnattended = 8

	newestFormat = formatUnattended
)

const headerStart = `{"format":`

var errNoHeader = errors.New("read a stored record: it does not begin with its format")

// Encode returns the stored form of a record, which is a pointer to a struct.
// Jobs and conversations keep the unknown fields that they were decoded with. Other records are only ever replaced whole.
func Encode(value any) ([]byte, error) {
	var payload []byte
	var err error
	format := formatFirstRelease
	switch value := value.(type) {
	case *job.Job:
		format = jobFormat(value)
		payload, err = encodeJob(value)
	case *job.Conversation:
		format = conversationFormat(value)
		payload, err = encodeConversation(value)
	default:
		payload, err = json.Marshal(value)
	}
	if err != nil {
		return nil, fmt.Errorf("encode a record: %w", err)
	}
	return addHeader(format, payload), nil
}

// Decode reads a stored record into a pointer to a struct. It fails with ErrNewerFormat if the format is too high.
func Decode(data []byte, into any) error {
	payload, err := removeHeader(data)
	if err != nil {
		return err
	}
	switch into := into.(type) {
	case *job.Job:
		*into, err = decodeJob(payload)
	case *job.Conversation:
		*into, err = decodeConversation(payload)
	default:
		err = json.Unmarshal(payload, into)
	}
	if err != nil {
		return fmt.Errorf("read a stored record: %w", err)
	}
	return nil
}

// addHeader makes a format the first member of a JSON object.
func addHeader(format int, payload []byte) []byte {
	fields := bytes.TrimPrefix(payload, []byte("{"))
	data := make([]byte, 0, len(headerStart)+len(fields)+4)
	data = append(data, headerStart...)
	data = strconv.AppendInt(data, int64(format), 10)
	if string(fields) != "}" {
		data = append(data, ',')
	}
	return append(data, fields...)
}

// removeHeader checks a record's header, and returns the rest as a JSON object.
func removeHeader(data []byte) ([]byte, error) {
	afterStart, found := bytes.CutPrefix(data, []byte(headerStart))
	if !found {
		return nil, errNoHeader
	}
	rest := bytes.TrimLeft(afterStart, "0123456789")
	format, err := strconv.Atoi(string(afterStart[:len(afterStart)-len(rest)]))
	if err != nil || format < formatFirstRelease {
		return nil, errNoHeader
	}
	if format > newestFormat {
		return nil, ErrNewerFormat
	}
	return append([]byte("{"), bytes.TrimPrefix(rest, []byte(","))...), nil
}

// marshal encodes a struct together with the unknown fields that belong in it.
func marshal(value any, unknown job.UnknownFields) ([]byte, error) {
	payload, err := json.Marshal(value)
	if err != nil || len(unknown) == 0 {
		return payload, err
	}
	return addUnknownFields(payload, value, unknown)
}

// unmarshal decodes a payload, and reports whether it has fields that the struct lacks.
// In the usual case, where it has none, the payload is parsed only once. Each turn decodes several records,
// so that case uses the parser that the MCP SDK does, which is several times faster than encoding/json.
func unmarshal[T any](payload []byte) (value T, hasUnknown bool, err error) {
	var strict T
	rest, err := fastjson.Parse(payload, &strict, fastjson.DisallowUnknownFields)
	if err == nil && len(rest) == 0 {
		return strict, false, nil
	}
	var lenient T
	if err := json.Unmarshal(payload, &lenient); err != nil {
		return lenient, false, err
	}
	return lenient, true, nil
}
