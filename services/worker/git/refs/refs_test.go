package refs

import (
	"slices"
	"strings"
	"testing"
)

var one, two, three = strings.Repeat("1", 40), strings.Repeat("2", 40), strings.Repeat("3", 40)

func TestBothKindsOfListGiveTheSameSet(t *testing.T) {
	lsRemote := ParseLsRemote("ref: refs/heads/main\tHEAD\n" + one + "\tHEAD\n" + two + "\trefs/tags/v1\n" + one + "\trefs/tags/v1^{}\n" +
		one + "\trefs/heads/main\n" + three + "\trefs/pull/7/head\n" + three + "\trefs/heads/../../config\nxyz\trefs/heads/odd\n")
	lsRefs := ParseLsRefs([]string{
		one + " HEAD symref-target:refs/heads/main", one + " refs/heads/main", two + " refs/tags/v1 peeled:" + one,
		three + " refs/heads/a\nb", three + " refs/heads/a.lock", "",
	})
	want := Set(header + one + " refs/heads/main\n" + two + " refs/tags/v1\n^" + one + "\n")
	for _, listing := range []Listing{lsRemote, lsRefs} {
		if got := listing.Set(); got != want || listing.DefaultBranch != "main" {
			t.Errorf("the set is %q and the default branch %q", got, listing.DefaultBranch)
		}
	}
	if !slices.Equal(want.Tips(), []string{one, two}) || want.Branch("main") != one || want.Branch("mai") != "" || want.HasBranchAt(two) {
		t.Errorf("the tips are %q, and main is at %q", want.Tips(), want.Branch("main"))
	}
	if ParseSet([]byte(want)) != want || ParseSet([]byte(want[:len(want)-1])) != "" {
		t.Error("a whole file and one that was cut short are not told apart")
	}
}

func FuzzNoListNamesAFileOutsideTheRefs(f *testing.F) {
	f.Add(one + " HEAD symref-target:refs/heads/a/b\x00" + one + " refs/heads/a/b")
	f.Add("ref: refs/heads/../x\tHEAD\n" + one + "\trefs/heads/../x\n" + two + "\trefs/tags/t^{}")
	f.Fuzz(func(t *testing.T, text string) {
		for _, listing := range []Listing{ParseLsRemote(text), ParseLsRefs(strings.Split(text, "\x00"))} {
			set := listing.Set()
			if strings.Contains(string(set), "..") || strings.Contains(string(set), "/.") || slices.ContainsFunc(set.Tips(), isNoID) {
				t.Errorf("the set is %q", set)
			}
			if listing.DefaultBranch != "" && set.Branch(listing.DefaultBranch) == "" {
				t.Errorf("the default branch %q is not in %q", listing.DefaultBranch, set)
			}
		}
	})
}

func isNoID(text string) bool { return !IsID(text) }
