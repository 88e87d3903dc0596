package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestPagesOfMergedClassesListEachJobOnceNewestFirst(t *testing.T) {
	f := setUp(t)
	var want []string
	for i := range 5 {
		j := f.submit(fmt.Sprint(i), "")
		if i%2 == 0 {
			f.complete(j, job.Usage{})
		}
		want = slices.Insert(want, 0, j.ID)
	}

	var got []string
	classes := []broker.Class{broker.Completed, broker.Active}
	page := broker.Page{Limit: 2}
	for range 3 {
		jobs, next, err := f.Jobs(t.Context(), broker.OfCaller("caller"), []string{"agent"}, classes, page)
		testenv.Must(t, err)
		for _, j := range jobs {
			got = append(got, j.ID)
		}
		page.Cursor = next
	}
	if !slices.Equal(got, want) || page.Cursor != "" {
		t.Errorf("the pages list %v and end with cursor %q, want %v and none", got, page.Cursor, want)
	}
}

func TestPagesOfASearchListExactlyTheJobsWithAllItsWords(t *testing.T) {
	testenv.SeedRapid(t)
	w := setUpWorld(t)
	pieces := []string{"Größe", "<tag>", `"quoted"`, "one\ntwo", `back\slash`, "日本語", "xy-zw", "completed", "u003c"}
	var prompts []string
	for i := range broker.ScanSize + 50 {
		prompts = slices.Insert(prompts, 0, fmt.Sprintf("%s %s #%d", pieces[i%7], pieces[i%5], i))
		w.start(saying(message("c"), prompts[0])).finish()
	}

	rapid.Check(t, func(t *rapid.T) {
		wanted := rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 2).Draw(t, "pieces")
		words := broker.SearchWords(strings.ToTitle(strings.Join(wanted, " ")))
		page := broker.Page{Limit: rapid.IntRange(40, 200).Draw(t, "limit"), Filter: broker.Filter{Words: words}}
		var got []string
		for isFirst := true; isFirst || page.Cursor != ""; isFirst = false {
			jobs, next, err := w.Jobs(w.ctx, broker.Everyone, []string{"agent"}, []broker.Class{broker.Completed}, page)
			if err != nil || len(jobs) > page.Limit {
				t.Fatalf("a page has %d jobs, and the error %v", len(jobs), err)
			}
			for _, j := range jobs {
				got = append(got, j.Request.Preview)
			}
			page.Cursor = next
		}
		want := slices.DeleteFunc(slices.Clone(prompts), func(prompt string) bool {
			return slices.ContainsFunc(wanted, func(piece string) bool { return !strings.Contains(prompt, piece) })
		})
		if !slices.Equal(got, want) {
			t.Fatalf("the search for %q finds %q, want %q", words, got, want)
		}
	})
}
