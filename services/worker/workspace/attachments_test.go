package workspace

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestAnAttachmentKeepsWhatIsSafeOfItsName(t *testing.T) {
	for name, want := range map[string]string{
		"../../.ssh/config":       "config.png",
		`C:\Users\me\a shot.JPG`:  "a_shot.JPG",
		"$(reboot)`x`\n\u202e.md": "__reboot__x___.md",
		"größe.png":               "größe.png",
		"..":                      "file.png",
	} {
		if got := fileName(job.Part{Type: job.ImagePart, MediaType: "image/png", Name: name}); got != want {
			t.Errorf("%q becomes %q, want %q", name, got, want)
		}
	}
}

func FuzzAnAttachmentsNameIsOneShortWord(f *testing.F) {
	f.Add("a/b c." + strings.Repeat("é", 200))
	f.Fuzz(func(t *testing.T, name string) {
		got := fileName(job.Part{Name: name})
		if got == "" || len(got) > maxFileNameBytes || !utf8.ValidString(got) || strings.ContainsAny(got, "/\\\x00\n '\"$`;") {
			t.Errorf("%q becomes %q", name, got)
		}
	})
}
