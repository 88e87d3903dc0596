package uploadpack

import (
	"slices"
	"strings"
	"testing"
)

func TestSSHIsStartedAsGitStartsIt(t *testing.T) {
	for address, want := range map[string][]string{
		"git@example.com:team/app.git":       {"git@example.com", "git-upload-pack 'team/app.git'"},
		"ssh://git@example.com:2222/app.git": {"-p", "2222", "git@example.com", "git-upload-pack '/app.git'"},
		"ssh://[::1]/~me/it's%20here!":       {"::1", `git-upload-pack '~me/it'\''s here'\!''`},
	} {
		if got := SSHArguments(address)[2:]; !slices.Equal(got, want) {
			t.Errorf("SSHArguments(%q) = %q, want %q", address, got, want)
		}
	}
}

func TestAListThatIsCutShortIsAnError(t *testing.T) {
	whole := packet("first\n") + packet("second") + flush
	if lines, err := readSection(strings.NewReader(whole + "rest")); err != nil || !slices.Equal(lines, []string{"first", "second"}) {
		t.Errorf("a whole list gave %q (%v)", lines, err)
	}
	for length := range len(whole) {
		if _, err := readSection(strings.NewReader(whole[:length])); err == nil {
			t.Errorf("%q gave no error", whole[:length])
		}
	}
	_, err := readSection(strings.NewReader(packet("ERR access denied") + flush))
	if err == nil || !strings.Contains(err.Error(), "denied") {
		t.Errorf("a refusal gave %v", err)
	}
}

func FuzzASectionEndsWithAFlush(f *testing.F) {
	f.Add("0006a\n0000")
	f.Add("00030000")
	f.Fuzz(func(t *testing.T, text string) {
		reader := strings.NewReader(text)
		if _, err := readSection(reader); err == nil && !strings.HasSuffix(text[:len(text)-reader.Len()], flush) {
			t.Errorf("%q was read up to its last %d bytes", text, reader.Len())
		}
	})
}
