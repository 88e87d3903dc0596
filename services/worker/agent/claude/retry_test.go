package claude

import "testing"

func TestOnlyAWaitBeyondTheCLIsOwnBackoffCountsAsStated(t *testing.T) {
	type step struct {
		retry
		stated bool
	}
	for name, steps := range map[string][]step{
		"its own backoff, over two kinds of failure": {
			{retry{1, 529, 625}, false}, {retry{1, 500, 1250}, false}, {retry{2, 429, 2500}, false},
		},
		"a long wait that is reported again as it runs out": {
			{retry{1, 429, 61_000}, true}, {retry{1, 429, 31_000}, true}, {retry{1, 429, 1000}, true},
		},
		"another failure after a stated wait": {
			{retry{1, 429, 5000}, true}, {retry{1, 500, 1100}, false}, {retry{2, 429, 2100}, false},
		},
		"a pause to renew a login":       {{retry{1, 401, 1000}, false}},
		"a late attempt, seen the first": {{retry{6, 529, 17_000}, false}},
	} {
		var b backoff
		for i, step := range steps {
			if got := b.next(step.retry, "").DelayStated; got != step.stated {
				t.Errorf("%s: retry %d is stated: %v", name, i+1, got)
			}
		}
	}
}
