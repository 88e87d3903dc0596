package process

import (
	"context"
	"io"
	"os"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(data []byte) (int, error) {
	cancel()
	return len(data), nil
}

func TestACancelledRunLeavesNoZombie(t *testing.T) {
	testenv.Must(t, adoptOrphans())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	spec := Spec{Path: "/bin/sh", Args: []string{"-c", "/bin/sleep 60 & /bin/sleep 60 & echo started; wait"}}
	if Run(ctx, spec, nil, cancelOnWrite(cancel), io.Discard) == nil {
		t.Fatal("the run was not cancelled")
	}
	if children := readTable()[os.Getpid()]; len(children) > 0 {
		t.Errorf("these children are left: %+v", children)
	}
}
