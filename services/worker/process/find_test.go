//go:build unix

package process

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFindIgnoresRelativeFoldersOnPath(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	if err := os.WriteFile("tool", nil, 0o700); err != nil {
		t.Fatal(err)
	}
	if found, err := Find("tool", ".::../"+filepath.Base(dir)); err == nil {
		t.Errorf("Find() took %s from a relative folder", found)
	}
	if found, err := Find("tool", ".:"+dir); found != filepath.Join(dir, "tool") {
		t.Errorf("Find() = %q, %v; want the one in %s", found, err, dir)
	}
}
