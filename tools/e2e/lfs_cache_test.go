package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestLFSFilesAreDownloadedOnceAndAChosenRefsAreNotKept(t *testing.T) {
	f := newForge(t, files{".gitattributes": lfsAttributes, "a.bin": lfsPointer("main\n") + "\n"})
	f.commitOn("side", files{"a.bin": lfsPointer("side\n") + "\n"})
	for _, content := range []string{"main\n", "side\n"} {
		f.lfs.Objects.Store(lfsID(content), []byte(content))
	}
	settings, err := config.Load(map[string]string{
		"PATH":               filepath.Dir(testenv.Program(t, "git-lfs")) + ":" + os.Getenv("PATH"),
		"SHIM_ALLOWED_REPOS": f.url,
		"SHIM_GIT_TOKEN":     "git-secret",
	})
	testenv.Must(t, err)
	remotes := git.Remotes{Settings: settings, Access: job.RepoAccess{All: true}, Cache: git.OpenCache(testenv.Dir(t))}
	t.Cleanup(remotes.Cache.Close)
	checkOut := func(ref string) (git.Checkout, git.Place) {
		head, err := remotes.Resolve(t.Context(), job.Source{Repo: f.url, Ref: ref})
		testenv.Must(t, err)
		place := git.Place{Work: testenv.Dir(t), History: testenv.Dir(t)}
		checkout, err := remotes.CheckOut(t.Context(), head, place)
		testenv.Must(t, err)
		return checkout, place
	}
	first, _ := checkOut("")
	side, _ := checkOut("side")
	var fetched strings.Builder
	testenv.Must(t, remotes.FetchLFSObject(t.Context(), f.url, lfsID("side\n"), 5, &fetched))
	rig.Equal(t, fetched.String(), "side\n")

	f.lfs.Objects.Clear()
	second, place := checkOut("")
	rig.Equal(t, second.Key, first.Key)
	testenv.Must(t, os.Remove(place.Work+"/a.bin"))
	testenv.Must(t, remotes.PutBack(t.Context(), second, place, []string{"a.bin"}))
	rig.Equal(t, readFile(t, place.Work+"/a.bin"), "main\n")

	pointers, _ := checkOut("side")
	rig.Contains(t, strings.Join(pointers.Skipped, ""), "only pointers")
	rig.Equal(t, pointers.Key == side.Key, false)
	if err := remotes.FetchLFSObject(t.Context(), f.url, lfsID("side\n"), 5, &fetched); err == nil {
		t.Error("a file that the server lacks gave no error")
	}
	rig.Equal(t, f.leaked.Load(), 0)
}
