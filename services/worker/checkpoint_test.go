package worker

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// The turn has no worker and no launcher, so saving its files panics, in a goroutine of its own.
func TestAPanicWhileFilesAreSavedEndsOnlyItsTurn(t *testing.T) {
	files := &snapshot.Tree{Anchor: t.TempDir(), Dir: "."}
	broken := &turn{claim: &broker.Claim{}, resident: &resident{workspace: files}}
	failure := broken.checkpoint(t.Context(), nil, exchange{ranTools: true, Result: agent.Result{Refused: true}})
	if failure == nil || failure.Code != job.StoreError || !strings.Contains(failure.Detail, errPanicked.Error()) {
		t.Errorf("the failure is %v", failure)
	}
	if !broken.outcome.Checkpoint.Unsaved {
		t.Error("the context is not marked as unsaved")
	}
}
