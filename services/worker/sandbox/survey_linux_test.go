package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFolderWithAPrivateFileIsGrantedEntryByEntry(t *testing.T) {
	root := t.TempDir()
	in := func(name string) string { return filepath.Join(root, name) }
	// Each mode is set with Chmod, since the umask may be anything.
	for name, mode := range map[string]os.FileMode{"open": 0o755, "mixed": 0o755, "closed": 0o700} {
		must(t, os.Mkdir(in(name), 0o700))
		must(t, os.Chmod(in(name), mode))
	}
	for name, mode := range map[string]os.FileMode{"open/a": 0o644, "mixed/a": 0o644, "mixed/secret": 0o640, "closed/a": 0o644} {
		must(t, os.WriteFile(in(name), nil, 0o600))
		must(t, os.Chmod(in(name), mode))
	}
	must(t, os.Symlink("secret", in("mixed/link")))

	rules := Rules{Mixed: survey([]string{root}, nil)}
	if diff := cmp.Diff([]string{in("mixed/a"), in("open")}, rules.publicParts(root)); diff != "" {
		t.Errorf("the granted paths differ (-want +got):\n%s", diff)
	}
}
