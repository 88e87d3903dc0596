package forge_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/forge/forgetest"
)

// onEachMock passes on the number of an open pull request.
func onEachMock(t *testing.T, test func(t *testing.T, mock *forgetest.Mock, s site, number int64)) {
	t.Parallel()
	for name, start := range mocks {
		t.Run(name, func(t *testing.T) {
			mock := start(t)
			s := connect(t, mock)
			s.push(t, "topic")
			test(t, mock, s, s.open(t, "topic").Number)
		})
	}
}

func checkRetryAt(t *testing.T, err error, want time.Time) {
	t.Helper()
	if got := refusal(t, err).RetryAt; got.Before(want) || got.After(want.Add(10*time.Second)) {
		t.Errorf("%v: RetryAt is %v, want %v or a little later", err, got, want)
	}
}

func TestRateLimitSaysWhenToRetry(t *testing.T) {
	onEachMock(t, func(t *testing.T, mock *forgetest.Mock, s site, number int64) {
		end := time.Now().Add(time.Hour)
		mock.RateLimitNext(time.Hour)
		_, err := s.client.Get(t.Context(), number)
		checkRetryAt(t, err, end)
		_, err = s.client.Comments(t.Context(), number)
		checkRetryAt(t, err, end)

		mock.RateLimitNext(0)
		equal(t, s.get(t, number).IsOpen, true)
	})
}

func TestOtherRefusalsHaveNoTimeToRetry(t *testing.T) {
	onEachMock(t, func(t *testing.T, mock *forgetest.Mock, s site, number int64) {
		for _, status := range []int{http.StatusForbidden, http.StatusInternalServerError, http.StatusServiceUnavailable} {
			mock.FailNext(status, 1)
			refused := refusal(t, s.client.Say(t.Context(), number, "Done."))
			equal(t, refused.Status, status)
			equal(t, refused.RetryAt, time.Time{})
		}
		equal(t, s.Replies(number), nil)
	})
}

func TestFailureIsNotTakenForAnEmptyAnswer(t *testing.T) {
	onEachMock(t, func(t *testing.T, mock *forgetest.Mock, s site, number int64) {
		pull := s.get(t, number)
		mock.FailNext(http.StatusBadGateway, 4)
		_, findErr := s.client.Find(t.Context(), pull.Branch)
		_, commentsErr := s.client.Comments(t.Context(), number)
		_, checksErr := s.client.FailedChecks(t.Context(), pull)
		_, writeErr := s.client.MayWrite(t.Context(), forge.Author{ID: 1, Name: "maintainer"})
		for _, err := range []error{findErr, commentsErr, checksErr, writeErr} {
			equal(t, refusal(t, err).Status, http.StatusBadGateway)
		}
	})
}

func TestPostWithLostAnswerIsNotSentAgain(t *testing.T) {
	onEachMock(t, func(t *testing.T, mock *forgetest.Mock, s site, number int64) {
		mock.LoseNextAnswer()
		equal(t, refusal(t, s.client.Say(t.Context(), number, "Done.")).Status, http.StatusBadGateway)
		equal(t, s.Replies(number), []string{"Done."})
	})
}

func TestOnlyTheEndOfAHugeLogIsKept(t *testing.T) {
	onEachMock(t, func(t *testing.T, _ *forgetest.Mock, s site, number int64) {
		log := strings.Repeat("all is well\n", 3<<20) + "FAIL: TestLast\n" // That is more than any other answer may have.
		s.FailCheck(number, "unit", log)
		checks := s.failedChecks(t, number)
		equal(t, len(checks), 1)
		equal(t, logOrSummary(t, checks[0]), log[len(log)-64<<10:])
	})
}

func TestAppReplacesARefusedToken(t *testing.T) {
	t.Parallel()
	mock := forgetest.GitHubApp(t)
	s := connect(t, mock)
	s.push(t, "topic")
	number := s.open(t, "topic").Number
	first := s.pushURL(t)
	equal(t, s.pushURL(t), first)

	mock.ExpireTokens()
	testenv.Must(t, s.client.Say(t.Context(), number, "Done."))
	equal(t, s.Replies(number), []string{"Done."})
	if s.pushURL(t) == first {
		t.Error("git is still given the refused token")
	}
	s.push(t, "later")
	equal(t, s.File("later", "README.md"), "# later\nSecond line\n")
}

func TestAppWithAnotherAppsKeyIsRefused(t *testing.T) {
	t.Parallel()
	otherKey := forgetest.GitHubApp(t).Settings()["SHIM_GITHUB_APP_KEY"]
	s := connectWith(t, forgetest.GitHubApp(t), map[string]string{"SHIM_GITHUB_APP_KEY": otherKey})
	_, err := s.client.Find(t.Context(), "topic")
	equal(t, refusal(t, err).Status, http.StatusUnauthorized)
}

// limitBefore begins a rate limit just as a path with that end is asked for.
type limitBefore struct {
	mock    *forgetest.Mock
	pathEnd string
}

func (l limitBefore) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, l.pathEnd) {
		l.mock.RateLimitNext(time.Hour)
	}
	return http.DefaultTransport.RoundTrip(request)
}

func TestRateLimitOnAnAppsTokenSaysWhenToRetry(t *testing.T) {
	t.Parallel()
	mock := forgetest.GitHubApp(t)
	s := connect(t, mock)
	end := time.Now().Add(time.Hour)
	_, err := forge.AppToken(t.Context(), s.settings, s.RepoURL(), limitBefore{mock, "/access_tokens"})
	checkRetryAt(t, err, end)
}

func TestRateLimitOnGraphQLSaysWhenToRetry(t *testing.T) {
	t.Parallel()
	mock := forgetest.GitHub(t)
	s := connect(t, mock)
	s.push(t, "topic")
	client, err := forge.Open(s.settings, s.RepoURL(), limitBefore{mock, "/graphql"})
	testenv.Must(t, err)
	pull, err := client.Create(t.Context(), proposal("topic"))
	testenv.Must(t, err)
	draft := pull
	draft.Draft = true
	end := time.Now().Add(time.Hour)
	checkRetryAt(t, client.Update(t.Context(), pull, draft), end)
}

func TestGitLabObeysNoQuickActionInOurText(t *testing.T) {
	t.Parallel()
	s := connect(t, forgetest.GitLab(t))
	s.push(t, "topic")
	wanted := proposal("topic")
	wanted.Body = "The agent says:\n/merge"
	pull, err := s.client.Create(t.Context(), wanted)
	testenv.Must(t, err)
	testenv.Must(t, s.client.Update(t.Context(), pull, wanted))
	testenv.Must(t, s.client.Say(t.Context(), pull.Number, "/close\r\n\r/merge"))
	equal(t, s.get(t, pull.Number).IsOpen, true)
}

func TestMissingBaseIsRefused(t *testing.T) {
	onEachMock(t, func(t *testing.T, _ *forgetest.Mock, s site, number int64) {
		pull := s.get(t, number)
		wanted := pull
		wanted.Base = "release/1.0"
		before := s.PullRequests()
		_, err := s.client.Create(t.Context(), wanted)
		equal(t, refusal(t, err).Status/100, 4)
		equal(t, refusal(t, s.client.Update(t.Context(), pull, wanted)).Status/100, 4)
		equal(t, s.PullRequests(), before)

		s.push(t, wanted.Base)
		testenv.Must(t, s.client.Update(t.Context(), pull, wanted))
	})
}
