package packs

import (
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
)

func (d Dir) add(t *testing.T, name string, size int64) {
	testenv.Write(t, d.file(name, indexSuffix), "")
	testenv.Write(t, d.file(name, packSuffix), "")
	testenv.Must(t, os.Truncate(d.file(name, packSuffix), size))
}

func TestALinkedPackOutlastsItsSource(t *testing.T) {
	from := Dir(testenv.Dir(t))
	from.add(t, "pack-a", 1)
	testenv.Must(t, from.MarkPartial([]string{"pack-a"}))
	testenv.Write(t, from.file("pack-unfinished", packSuffix), "")
	to := In(testenv.Dir(t))
	if err := to.LinkIfExists(from, []string{"pack-a"}); err == nil || to.Exists() {
		t.Errorf("linking into a deleted folder gave %v", err)
	}
	for range 2 {
		_, err := to.LinkAll(from)
		testenv.Must(t, err)
	}
	source, _ := os.Stat(from.file("pack-a", packSuffix))
	testenv.Must(t, from.KeepOnly(nil))
	linked, _ := os.Stat(to.file("pack-a", packSuffix))
	names, _ := to.Names()
	if !os.SameFile(source, linked) || !slices.Equal(names, []string{"pack-a"}) || !to.IsPartial() || from.IsPartial() {
		t.Errorf("the folder has %q; a hard link: %v, partial: %v", names, os.SameFile(source, linked), to.IsPartial())
	}
}

func TestAfterAMergeThePacksGrowGeometrically(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.Int64Range(1, 1<<40), 1, 60).Draw(t, "sizes")
		slices.Sort(sizes)
		count := countToMerge(sizes)
		var smaller int64
		for i, size := range sizes {
			if i >= count && size < 2*smaller || i == count-1 && size >= 2*smaller {
				t.Fatalf("merging %d is wrong at %d", count, i)
			}
			smaller += size
		}
	})
}
