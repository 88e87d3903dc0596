package gitindex

import (
	"bytes"
	"crypto/sha1"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

// samples returns the index of one repository as git writes it after each of these commands.
func samples(t testing.TB, commands ...string) [][]byte {
	dir := t.TempDir()
	testenv.Commit(t, dir, map[string]string{"a": "a", "dir/b": "b", "dir/inner/" + strings.Repeat("c", 200): "c", "z": "z"})
	var indexes [][]byte
	for _, command := range commands {
		testenv.Git(t, dir, strings.Fields(command)...)
		index, err := os.ReadFile(filepath.Join(dir, ".git/index"))
		testenv.Must(t, err)
		indexes = append(indexes, index)
	}
	return indexes
}

func parse(t *testing.T, data []byte) *Index {
	t.Helper()
	index, err := Parse(data)
	testenv.Must(t, err)
	return index
}

func FuzzRestat(f *testing.F) {
	f.Add(samples(f, "status")[0])
	f.Fuzz(func(t *testing.T, data []byte) {
		moved, err := Restat(data, func(string) (from, to Stat, ok bool) { return Stat{}, Stat{Inode: 7}, true })
		if err == nil && !bytes.Equal(parse(t, moved).Bytes(), parse(t, data).Bytes()) {
			t.Error("more than the stat data has changed")
		}
	})
}

func TestStatDataCachesAndASkippedChecksumMakeNoDifference(t *testing.T) {
	indexes := samples(t, "status", "read-tree HEAD", "-c index.threads=2 -c core.untrackedCache=true status")
	skipped := slices.Clone(indexes[0])
	clear(skipped[len(skipped)-sha1.Size:])
	want := parse(t, indexes[0]).Bytes()
	for i, other := range append(indexes[1:], skipped) {
		if bytes.Equal(other, indexes[0]) || !bytes.Equal(parse(t, other).Bytes(), want) {
			t.Errorf("index %d should differ from the first only until it is parsed", i+1)
		}
	}
}

func TestASplitOrDamagedIndexIsNotParsed(t *testing.T) {
	indexes := samples(t, "status", "update-index --split-index")
	indexes[0][headerBytes]++
	for i, data := range indexes {
		if _, err := Parse(data); err == nil {
			t.Errorf("index %d was parsed", i)
		}
	}
}

func TestAPatchHoldsOnlyTheEntriesAndFoldersThatDiffer(t *testing.T) {
	indexes := samples(t, "status", "mv a dir/a", "commit -qm moved")
	target := parse(t, indexes[2])
	patch := Diff(parse(t, indexes[0]), target)
	unchanged := target.bytesOf(span{start: target.tree.end - sha1.Size, end: target.tree.end}) // It is the hash of dir/inner.
	if !bytes.Contains(patch, []byte("dir/a")) || bytes.Contains(patch, []byte("dir/b")) || bytes.Contains(patch, unchanged) {
		t.Errorf("the patch is %q", patch)
	}
}

func FuzzIndex(f *testing.F) {
	indexes := samples(f, "status", "mv a dir/a", "update-index --skip-worktree z", "update-index --index-version 4", "commit -qm moved")
	for i, index := range indexes {
		clear(index[len(index)-sha1.Size:]) // Without a checksum, mutations reach the parser.
		f.Add(index, indexes[max(i-1, 0)])
	}
	f.Fuzz(func(t *testing.T, targetData, sourceData []byte) {
		// Any bytes may be taken for a patch, if the store is damaged.
		_, _ = io.Copy(io.Discard, Patch(bytes.NewReader(sourceData), bytes.NewReader(targetData)))
		target, targetErr := Parse(targetData)
		source, sourceErr := Parse(sourceData)
		if targetErr != nil || sourceErr != nil {
			return
		}
		patched, err := io.ReadAll(Patch(bytes.NewReader(source.Bytes()), bytes.NewReader(Diff(source, target))))
		if err != nil || !bytes.Equal(patched, target.Bytes()) {
			t.Errorf("the patch gives %q, %v; want %q", patched, err, target.Bytes())
		}
		filled := target.WithStat(source, func(string) (Stat, bool) { return Stat{ModTime: 1, Inode: 2, Size: 3}, true })
		if !bytes.Equal(parse(t, filled).Bytes(), target.Bytes()) {
			t.Error("more than the stat data has changed")
		}
	})
}
