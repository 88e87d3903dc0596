package shadow

import (
	"bytes"
	"testing"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

const rawAndPatches = ":100644 120000 aa bb T\x00a b\x00:000000 160000 00 cc A\x00sub\x00\x00" +
	"diff --git a/a b b/a b\n-diff --git x\ndiff --git a/a b b/a b\n+link\n" +
	"diff --git a/sub b/sub\n+Subproject commit cc\n"

func TestAFileThatBecameALinkHasBothOfItsPatches(t *testing.T) {
	patches, err := splitPatches([]byte(rawAndPatches))
	if err != nil || !bytes.HasSuffix(patches["a b"], []byte("+link\n")) || !bytes.HasPrefix(patches["sub"], []byte("diff --git a/sub")) {
		t.Errorf("got %q (%v)", patches, err)
	}
}

func FuzzEachPatchIsAPartOfWhatGitPrinted(f *testing.F) {
	f.Add([]byte(rawAndPatches))
	f.Fuzz(func(t *testing.T, out []byte) {
		patches, _ := splitPatches(out)
		for path, patch := range patches {
			if !bytes.HasPrefix(patch, []byte("diff --git ")) || !bytes.Contains(out, patch) {
				t.Errorf("%q has the patch %q", path, patch)
			}
		}
	})
}

func FuzzAnAbsentVersionIsZero(f *testing.F) {
	f.Add(rawAndPatches)
	f.Fuzz(func(t *testing.T, listed string) {
		for _, change := range gitcmd.ParseRaw(listed) {
			for _, side := range []diff.Version{change.Before, change.After} {
				if change.Path == "" || side.Mode == 0 != (side.ID == "") {
					t.Errorf("got %+v", change)
				}
			}
		}
	})
}
