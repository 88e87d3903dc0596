package broker

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
)

func TestTheRecordsOfHoldsAreWrittenBackAsTheyWere(t *testing.T) {
	records := map[string]any{
		"account":    &account{},
		"base":       &baseRecord{},
		"base-link":  &baseLink{},
		"checkpoint": &turnRecord{},
		"hold":       &job.Chains{},
	}
	for name, value := range records {
		stored, err := os.ReadFile(filepath.Join("testdata", name+".json"))
		testenv.Must(t, err)
		testenv.Must(t, record.Decode(stored, value))
		written, err := record.Encode(value)
		testenv.Must(t, err)
		if !bytes.Equal(written, bytes.TrimSpace(stored)) {
			t.Errorf("%s.json is written back as %s", name, written)
		}
	}
}
