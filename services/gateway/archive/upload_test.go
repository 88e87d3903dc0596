package archive

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

const transcriptEntry = "transcript/session.jsonl=a line"

func upload(t *testing.T, blobs blob.Store, compressed []byte) (job.Chains, error) {
	opened, err := OpenUpload(bytes.NewReader(compressed), 1<<20)
	if err != nil {
		return job.Chains{}, err
	}
	defer opened.Close()
	return opened.Store(t.Context(), blobs, Owners{Transcript: "transcript", Files: "files"})
}

func TestWhatIsUploadedIsExported(t *testing.T) {
	blobs := blobtest.NewMemory()
	plain := gatewaytest.ImportTar(t, api.Import{Subfolder: "src"},
		transcriptEntry, "workspace/src/", "workspace/src/main.go=package main", "workspace/src.txt=beside it")
	chains, err := upload(t, blobs, gatewaytest.Compress(t, plain))
	testenv.Must(t, err)
	got, _ := export(t, blobs, job.Checkpoint{Transcript: chains.Transcript, Files: chains.Files})
	want := files{"transcript/session.jsonl": "a line", "workspace/src/main.go": "package main", "workspace/src.txt": "beside it"}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestABadUploadIsRefusedWithItsCause(t *testing.T) {
	half := strings.Repeat("0", 1<<19)
	for cause, entries := range map[string][]string{
		"no clean, relative path":  {transcriptEntry, "workspace/../outside=text"},
		"lies in no folder":        {transcriptEntry, "workspace/link->/etc", "workspace/link/passwd=text"},
		"twice":                    {transcriptEntry, "workspace/a=text", "workspace/a->/etc"},
		"is a link":                {"transcript/session.jsonl->/etc/passwd"},
		"no transcript":            {"workspace/a=text"},
		"lies in neither":          {transcriptEntry, "home/.bashrc=text"},
		"SHIM_MAX_WORKSPACE_MB":    {transcriptEntry, "workspace/a=" + half, "workspace/b=" + half},
		`has no folder "services"`: {transcriptEntry, "workspace/services->/etc"},
	} {
		plain := gatewaytest.ImportTar(t, api.Import{Subfolder: "services"}, entries...)
		_, err := upload(t, blobtest.NewMemory(), gatewaytest.Compress(t, plain))
		if !errors.Is(err, ErrBadUpload) || !strings.Contains(err.Error(), cause) {
			t.Errorf("the error is %v, want %q", err, cause)
		}
	}
}

func TestAnUploadThatIsCutAnywhereIsRefused(t *testing.T) {
	whole := gatewaytest.Compress(t, gatewaytest.ImportTar(t, api.Import{}, transcriptEntry, "workspace/a=text", "workspace/b=text"))
	for size := range len(whole) {
		if _, err := upload(t, blobtest.NewMemory(), whole[:size]); !errors.Is(err, ErrBadUpload) {
			t.Fatalf("%d of %d bytes gave %v", size, len(whole), err)
		}
	}
}

func FuzzAnUploadIsRefusedOrCanBeExported(f *testing.F) {
	f.Add(gatewaytest.ImportTar(f, api.Import{}, transcriptEntry, "workspace/a/", "workspace/a/b=text", "workspace/c->a"))
	f.Fuzz(func(t *testing.T, plain []byte) {
		blobs := blobtest.NewMemory()
		chains, err := upload(t, blobs, gatewaytest.Compress(t, plain))
		if errors.Is(err, ErrBadUpload) {
			return
		}
		testenv.Must(t, err)
		export(t, blobs, job.Checkpoint{Transcript: chains.Transcript, Files: chains.Files})
	})
}
