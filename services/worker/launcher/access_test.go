package launcher

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/cloud"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
)

func TestAccessIsCheckedUntilItWorksAndAnOutageChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := errors.New("an outage")
		outcomes := []error{outage, accessProblem("rejected"), outage, nil, accessProblem("never asked for")}
		var check accessCheck
		check.start(t.Context(), func(context.Context) error {
			next := outcomes[0]
			outcomes = outcomes[1:]
			return next
		})
		for i, want := range []string{"", "rejected", "rejected", "", ""} {
			synctest.Wait()
			if got := check.problem(); got != want {
				t.Errorf("after %d intervals the problem is %q, want %q", i, got, want)
			}
			time.Sleep(accessInterval)
		}
	})
}

func TestASilentAPIHoldsTheFirstCheckUpOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var check accessCheck
		check.start(t.Context(), func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		start := time.Now()
		check.wait(t.Context())
		if waited := time.Since(start); waited != accessTimeout || check.problem() != "" {
			t.Errorf("after %v the problem is %q", waited, check.problem())
		}
	})
}

func TestOnlyAnAddressThatTheOperatorSetCanBeWrong(t *testing.T) {
	for _, test := range []struct {
		url     string
		outcome error
		isWrong bool
	}{
		{"", keyproxy.ErrNoSuchServer, false},
		{"https://vendor.test/v1/", keyproxy.ErrNoSuchServer, false},
		{"https://typo.test/v1", keyproxy.ErrNoSuchServer, true},
		{"", keyproxy.ErrNoModelList, false},
		{"https://gateway.test", keyproxy.ErrNoModelList, false},
		{"https://vendor.test", keyproxy.ErrNoModelList, true},
	} {
		l := &Launcher{host: agent.Host{Env: map[string]string{"BASE_URL": test.url}}}
		l.Agent.API = agent.ModelAPI{URL: "BASE_URL", DefaultURL: "https://vendor.test/v1"}
		problem, _ := errors.AsType[accessProblem](l.explainKeyCheck("KEY", test.outcome))
		if strings.Contains(string(problem), "BASE_URL") != test.isWrong {
			t.Errorf("for %q and %v the problem is %q", test.url, test.outcome, problem)
		}
	}
}

func TestACloudsOwnHostThatCannotBeFoundIsAnOutage(t *testing.T) {
	for address, want := range map[string]bool{
		cloud.BedrockURL("eu-west-1"):     false,
		cloud.MantleURL("eu-west-1"):      false,
		cloud.VertexURL("global") + "/v1": false,
		"https://typo.test":               true,
	} {
		api := &cloud.API{Routes: []cloud.Route{{BaseURL: address}}}
		if _, isWrong := errors.AsType[accessProblem](new(Launcher).explainCloudCheck(api, keyproxy.ErrNoSuchServer)); isWrong != want {
			t.Errorf("%s counts as wrong: %v, want %v", address, isWrong, want)
		}
	}
}
