package scripted

import (
	"fmt"
	"net/http"
	"testing"
)

func TestDecideWalksThroughTheSteps(t *testing.T) {
	const prompt = "[[think why]] [[preface first]] [[shell a]] [[and]] [[shell b]] [[flaky 2 429 5]] [[shell c]] " +
		"[[cut x]] [[part y]] [[part z]]"
	for _, step := range []struct {
		results, attempt int
		want             string
	}{
		{0, 0, `0 "why" ["first"] [{shell a} {shell b}] cut=false`},
		{2, 1, `429 "" [] [] cut=false`},
		{2, 2, `0 "" [] [{shell c}] cut=false`},
		{3, 0, `0 "" ["x"] [] cut=true`},
		{3, 1, `0 "" ["y" "z"] [] cut=false`},
	} {
		reply := Decide(&Request{Prompts: []string{prompt}, Fresh: make([]string, step.results), Attempt: step.attempt})
		got := fmt.Sprintf("%d %q %q %v cut=%v", reply.Status, reply.Thought, reply.Parts, reply.Calls, reply.Cut)
		if got != step.want {
			t.Errorf("after %d results and %d attempts the reply is %s, want %s", step.results, step.attempt, got, step.want)
		}
	}
}

func TestPoisonAnywhereInTheHistoryIsRefused(t *testing.T) {
	for _, request := range []*Request{
		{Prompts: []string{"[[poison]]", "hello"}},
		{Prompts: []string{"work", "hello"}, Results: []string{poisonedResult}},
	} {
		if reply := Decide(request); reply.Status != http.StatusBadRequest || !reply.Poisoned {
			t.Errorf("%+v got %+v", request, reply)
		}
	}
}
