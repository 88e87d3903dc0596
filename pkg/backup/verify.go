package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/record"
)

// Summary describes a backup.
type Summary struct {
	Origin
	// Conversations includes those that have expired, and those of one-shot jobs that were running.
	Conversations int
	// BlobBytes is the size of all chunks.
	BlobBytes int64
}

func (s Summary) String() string {
	return fmt.Sprintf("%d conversations and %.1f MiB of blobs, as of %s",
		s.Conversations, float64(s.BlobBytes)/(1<<20), s.TakenAt.Format(time.RFC3339))
}

// Verify reads a backup to its end, and fails unless it is whole and this release can restore it.
func Verify(in io.Reader) (Summary, error) {
	var summary Summary
	// Damage may look like anything, so a frame's fault counts only once the checksum has been found right.
	var fault error
	err := readFrames(in, func(f frame) error {
		if fault == nil {
			fault = summary.add(f)
		}
		return nil
	})
	if err != nil {
		return Summary{}, err
	}
	return summary, fault
}

// add checks a frame, and counts it.
func (s *Summary) add(f frame) error {
	var isValid bool
	switch f.kind {
	case kindOrigin:
		isValid = json.Unmarshal(f.value, &s.Origin) == nil
	case kindRecord:
		if errors.Is(record.Decode(f.value, &struct{}{}), record.ErrNewerFormat) {
			return ErrNewerFormat
		}
		if strings.HasPrefix(f.name, backend.ConversationPrefix) {
			s.Conversations++
		}
		isValid = f.name != "" && !backend.IsOwnKey(f.name)
	case kindCounter:
		_, err := strconv.ParseInt(string(f.value), 10, 64)
		isValid = f.name != "" && err == nil
	case kindChunk:
		_, isID := chunk.ParseID(f.name)
		isValid = isID && len(f.value) <= chunk.Size+1 // A damaged chunk is kept as a place has read it.
		s.BlobBytes += int64(len(f.value))
	default:
		return ErrNewerFormat
	}
	if !isValid {
		return fmt.Errorf("%w (agentshim would not have written its entry %q)", ErrDamaged, f.name)
	}
	return nil
}
