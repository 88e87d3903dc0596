package gemini

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTranscripts(t *testing.T) { agenttest.TestAdapter(t, Adapter{}, "testdata") }
