package index

import (
	"os"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestGitTrustsABackdatedIndexAndStillSeesAnEdit(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		work := testenv.Dir(t)
		outside := testenv.Dir(t) + "/file"
		testenv.Write(t, outside, "outside")
		testenv.Git(t, work, "init", "-q", "--object-format="+format)
		testenv.Must(t, os.Symlink(outside, work+"/link"))
		testenv.Commit(t, work, map[string]string{"a": "1", "dir/eight-by": "2"})
		testenv.Must(t, Backdate(work, format == "sha256"))

		// A filter that fails shows whether git reads a file.
		testenv.Write(t, work+"/.git/info/attributes", "* filter=fail")
		if got := testenv.Git(t, work, "-c", "filter.fail.clean=false", "-c", "filter.fail.required=true", "diff-files"); got != "" {
			t.Errorf("%s: git diff-files says %q", format, got)
		}
		testenv.Git(t, work, "fsck")
		testenv.Write(t, work+"/a", "3")
		if got := testenv.Git(t, work, "status", "--short"); got != "M a" {
			t.Errorf("%s: after an edit, git status says %q", format, got)
		}
		if info, err := os.Stat(outside); err != nil || info.ModTime().Before(modTime(t, work+"/dir/eight-by").Add(time.Second)) {
			t.Errorf("%s: the target of a link was backdated (%v)", format, err)
		}
	}
}

func modTime(t *testing.T, file string) time.Time {
	info, err := os.Stat(file)
	testenv.Must(t, err)
	return info.ModTime()
}

func FuzzEachEntryLiesInsideTheIndex(f *testing.F) {
	f.Add(append([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01"), make([]byte, 84)...))
	f.Add([]byte("DIRC\x00\x00\x00\x02\xff\xff\xff\xff01234567890123456789"))
	f.Fuzz(func(t *testing.T, content []byte) {
		entries, _ := parse(content, 20)
		if len(entries)*64 > len(content) {
			t.Errorf("%d bytes gave %d entries", len(content), len(entries))
		}
	})
}
