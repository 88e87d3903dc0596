package broker_test

import (
	"fmt"
	"slices"
	"testing"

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
