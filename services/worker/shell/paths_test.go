package shell

import (
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestTheWayToAFileEndsWhereTheSystemsLookupDoes(t *testing.T) {
	testenv.SeedRapid(t)
	names := rapid.SampledFrom([]string{"a", "b", "..", "x", "y"})
	rapid.Check(t, func(rt *rapid.T) {
		top := filepath.Join(testenv.DirIn(t, t.TempDir()), "1", "2", "3")
		testenv.Must(t, os.MkdirAll(filepath.Join(top, "a", "b"), 0o755))
		draw := func() string { return names.Draw(rt, "name") + "/" + names.Draw(rt, "name") }
		testenv.Must(t, os.Symlink(draw(), filepath.Join(top, "x")))
		testenv.Must(t, os.Symlink(top+"/"+draw(), filepath.Join(top, "a", "y")))
		path := top + "/" + draw()
		way := wayTo(path)
		if want, err := filepath.EvalSymlinks(path); err == nil && way[len(way)-1] != want {
			rt.Fatalf("the way to %s is %q, want it to end at %s", path, way, want)
		}
	})
}
