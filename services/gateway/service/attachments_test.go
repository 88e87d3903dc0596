package service

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAnAttachmentIsReadInEachFormOrRefusedWithTheCause(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	folder := t.TempDir()
	testenv.Write(t, outside, "???>")
	testenv.Write(t, filepath.Join(folder, "log"), "???>")
	testenv.Must(t, os.Symlink(outside, filepath.Join(folder, "link")))
	testenv.Must(t, syscall.Mkfifo(filepath.Join(folder, "pipe"), 0o600))
	person := job.Client{Folder: folder}
	agent := job.Client{Folder: folder, Depth: 1}
	data := func(encoded string) api.Attachment { return api.Attachment{Name: "a", Data: &encoded} }

	for name, test := range map[string]struct {
		client     job.Client
		attachment api.Attachment
		refusal    string
	}{
		"base64":                  {attachment: data("Pz8/Pg==")},
		"URL-safe and wrapped":    {attachment: data("Pz8_\r\nPg\n")},
		"a data URL":              {attachment: data("data:text/plain;base64,Pz8/Pg==")},
		"text":                    {attachment: api.Attachment{Name: "a", Text: new("???>")}},
		"a person's path":         {client: person, attachment: api.Attachment{Path: outside}},
		"an agent's own file":     {client: agent, attachment: api.Attachment{Path: "log"}},
		"no base64":               {attachment: data("not base64!"), refusal: "give it as text"},
		"two forms":               {attachment: api.Attachment{Path: "log", Text: new("")}, refusal: "exactly one"},
		"a remote caller's path":  {attachment: api.Attachment{Path: outside}, refusal: "does not read your files"},
		"an agent's path outside": {client: agent, attachment: api.Attachment{Path: outside}, refusal: "escapes"},
		"an agent's link":         {client: agent, attachment: api.Attachment{Path: "link"}, refusal: "escapes"},
		"a pipe":                  {client: person, attachment: api.Attachment{Path: "pipe"}, refusal: "not a regular file"},
	} {
		t.Run(name, func(t *testing.T) {
			prompt, err := promptOf(Connection{Client: test.client}, "", api.Attached{Attachments: []api.Attachment{test.attachment}})
			if test.refusal == "" && (err != nil || prompt[0].Content.Inline != "???>") {
				t.Errorf("got %+v (%v)", prompt, err)
			}
			if test.refusal != "" && (err == nil || !strings.Contains(err.Error(), test.refusal)) {
				t.Errorf("got %v, want %q", err, test.refusal)
			}
		})
	}
}

func TestAttachmentsAreLimitedInNumberAndTogetherInSize(t *testing.T) {
	half := api.Attachment{Name: "a", Text: new(strings.Repeat("x", job.MaxAttachmentBytes/2))}
	for refusal, attachments := range map[string][]api.Attachment{
		"attachment 3: the attachments have over 10 MiB": {half, half, {Name: "a", Text: new("x")}},
		"the limit is 20": make([]api.Attachment, job.MaxAttachments+1),
	} {
		_, err := promptOf(Connection{}, "", api.Attached{Attachments: attachments})
		if err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want %q", err, refusal)
		}
	}
}
