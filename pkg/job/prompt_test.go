package job_test

import (
	"errors"
	"testing"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAPromptIsReadFromTheRecordAndFromBlobs(t *testing.T) {
	blobs := blobtest.NewMemory()
	ref, err := blob.Write(t.Context(), blobs, "owner", []byte("long"))
	wantEqual(t, err, nil)
	prompt := append(job.TextPrompt("", "short, "),
		job.Part{Type: "image", Content: job.Text{Inline: "png"}},
		job.Part{Type: job.TextPart, Content: job.Text{Blob: ref}},
	)
	wantEqual(t, len(prompt), 3)
	wantEqual(t, prompt.Size(), int64(14))

	text, err := prompt.ReadText(t.Context(), blobs)
	wantEqual(t, err, nil)
	wantEqual(t, text, "short, long")
	wantEqual(t, prompt[2].Content, job.Text{Blob: ref})

	wantEqual(t, blobs.Delete(t.Context(), "owner"), nil)
	if _, err := prompt.Load(t.Context(), blobs); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("Load gave %v for a missing blob, want ErrDamaged", err)
	}
}
