package forge_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/forge/forgetest"
)

// suite holds on every forge. Each case gets a pushed branch of its own name.
var suite = map[string]func(t *testing.T, s site, branch string){
	"create":    testCreate,
	"duplicate": testDuplicate,
	"update":    testUpdate,
	"comments":  testComments,
	"reviews":   testReviews,
	"writers":   testWriters,
	"checks":    testChecks,
	"conflict":  testConflict,
	"closed":    testClosed,
	"refusals":  testRefusals,
}

func runSuite(t *testing.T, s site) {
	names := slices.Sorted(maps.Keys(suite))
	s.push(t, names...)
	for _, name := range names {
		t.Run(name, func(t *testing.T) { suite[name](t, s, name) })
	}
	t.Run("find among several pages", func(t *testing.T) {
		for _, pull := range s.PullRequests() {
			found, err := s.client.Find(t.Context(), pull.Branch)
			testenv.Must(t, err)
			equal(t, found != nil && found.Number == pull.Number, pull.IsOpen)
		}
	})
}

func TestSuiteOnMocks(t *testing.T) {
	t.Parallel()
	for name, start := range mocks {
		t.Run(name, func(t *testing.T) { runSuite(t, connect(t, start(t))) })
	}
}

func testCreate(t *testing.T, s site, branch string) {
	found, err := s.client.Find(t.Context(), branch)
	testenv.Must(t, err)
	equal(t, found, nil)

	want := proposal(branch)
	want.Draft = true
	created, err := s.client.Create(t.Context(), want)
	testenv.Must(t, err)
	all := s.PullRequests()
	newest := all[len(all)-1]
	want.Number = newest.Number
	want.URL = newest.URL
	want.IsOpen = true
	want.Head = s.Head(branch)
	equal(t, newest, want)
	equal(t, created, want)
	equal(t, s.get(t, want.Number), want)

	found, err = s.client.Find(t.Context(), branch)
	testenv.Must(t, err)
	equal(t, found, &want)
}

func testDuplicate(t *testing.T, s site, branch string) {
	s.open(t, branch)
	before := s.PullRequests()
	_, err := s.client.Create(t.Context(), proposal(branch))
	if status := refusal(t, err).Status; status != http.StatusConflict && status != http.StatusUnprocessableEntity {
		t.Errorf("got %v, want 409 or 422", err)
	}
	equal(t, s.PullRequests(), before)
}

func testUpdate(t *testing.T, s site, branch string) {
	pull := s.open(t, branch)
	s.push(t, "release")
	changes := []func(*forge.PullRequest){
		func(p *forge.PullRequest) { p.Draft = true },
		func(p *forge.PullRequest) { p.Title = "Another title" },
		func(p *forge.PullRequest) { p.Draft = false },
		func(p *forge.PullRequest) { p.Body = "Another body" },
		func(p *forge.PullRequest) { p.Body = "" },
		func(p *forge.PullRequest) { p.Base = "release" },
	}
	for _, change := range changes {
		want := pull
		change(&want)
		testenv.Must(t, s.client.Update(t.Context(), pull, want))
		pull = s.get(t, pull.Number)
		equal(t, pull, want)
	}
	equal(t, s.comments(t, pull.Number), nil) // A forge's record of these changes is no comment.
}

func testComments(t *testing.T, s site, branch string) {
	number := s.open(t, branch).Number
	var want []string
	for i := range 7 {
		want = append(want, fmt.Sprint("Comment ", i))
		s.Comment(number, forgetest.Maintainer, want[i])
	}
	testenv.Must(t, s.client.Say(t.Context(), number, "Done."))
	equal(t, s.Replies(number), []string{"Done."})

	var got []string
	ids := map[string]bool{}
	for _, comment := range s.comments(t, number) {
		got = append(got, comment.Body)
		ids[comment.ID] = true
	}
	equal(t, got, append(want, "Done."))
	equal(t, len(ids), len(got))
}

func testReviews(t *testing.T, s site, branch string) {
	number := s.open(t, branch).Number
	var want, got []string
	for i := range int64(4) {
		line := 1 + i%2
		s.Review(number, "README.md", line, fmt.Sprint("Remark ", i))
		want = append(want, fmt.Sprintf("maintainer README.md:%d Remark %d", line, i))
	}
	for _, c := range s.comments(t, number) {
		got = append(got, fmt.Sprintf("%s %s:%d %s", c.Author.Name, c.Path, c.Line, c.Body))
	}
	equal(t, got, want)
}

func testWriters(t *testing.T, s site, branch string) {
	testenv.Must(t, s.client.CheckCanFollow(t.Context()))
	number := s.open(t, branch).Number
	s.Comment(number, forgetest.Maintainer, "Please do.")
	s.Comment(number, forgetest.Stranger, "Please don't.")
	authors := []forge.Author{{ID: 9999, Name: "deleted"}}
	for _, comment := range s.comments(t, number) {
		authors = append(authors, comment.Author)
	}
	got := map[string]bool{}
	for _, author := range authors {
		mayWrite, err := s.client.MayWrite(t.Context(), author)
		testenv.Must(t, err)
		got[author.Name] = mayWrite
	}
	equal(t, got, map[string]bool{"maintainer": true, "stranger": false, "deleted": false})
}

func testChecks(t *testing.T, s site, branch string) {
	number := s.open(t, branch).Number
	equal(t, len(s.failedChecks(t, number)), 0)

	want := map[string]string{"build": "no build", "lint": "no lint", "unit": "no unit", "e2e": "no e2e"}
	s.FailCheck(number, "unit", "an earlier run")
	for name, log := range want {
		s.FailCheck(number, name, log)
	}
	earlier := s.failedChecks(t, number)
	got := map[string]string{}
	for _, check := range earlier {
		got[check.Name] = logOrSummary(t, check)
	}
	equal(t, got, want)
	equal(t, len(earlier), len(want))

	head := s.Commit(branch, map[string]string{"fix.txt": "mended\n"})
	equal(t, s.File(branch, "fix.txt"), "mended\n")
	equal(t, s.get(t, number).Head, head)
	equal(t, len(s.failedChecks(t, number)), 0)

	s.FailCheck(number, "unit", "still no unit")
	s.FailCheck(number, "lint", "still no lint")
	later := s.failedChecks(t, number)
	equal(t, len(later), 2)
	for _, check := range later {
		if slices.ContainsFunc(earlier, func(other forge.Check) bool { return other.ID == check.ID }) {
			t.Errorf("the ID %s is also that of a run for the earlier head", check.ID)
		}
	}
}

func logOrSummary(t *testing.T, check forge.Check) string {
	t.Helper()
	if check.Log == nil {
		return check.Summary
	}
	log, err := check.Log(t.Context())
	testenv.Must(t, err)
	return log
}

// testConflict has a base of its own, so that main stays as the other cases expect it.
func testConflict(t *testing.T, s site, branch string) {
	work := testenv.Dir(t)
	testenv.Git(t, work, "clone", "-q", s.pushURL(t), ".")
	testenv.Git(t, work, "push", "-q", "origin", "HEAD:refs/heads/stable")
	wanted := proposal(branch)
	wanted.Base = "stable"
	pull, err := s.client.Create(t.Context(), wanted)
	testenv.Must(t, err)
	s.get(t, pull.Number) // The first look only sets the forge to work.
	testenv.Eventually(t, 20*time.Second, "no conflict", func() bool { return !s.get(t, pull.Number).MayConflict })
	s.Commit("stable", map[string]string{"README.md": "# Something else\n"})
	testenv.Eventually(t, 20*time.Second, "a conflict", func() bool { return s.get(t, pull.Number).MayConflict })
}

func testClosed(t *testing.T, s site, branch string) {
	number := s.open(t, branch).Number
	s.Close(number)
	closed := s.get(t, number)
	equal(t, closed.IsOpen, false)
	equal(t, closed.Body, proposal(branch).Body)
	found, err := s.client.Find(t.Context(), branch)
	testenv.Must(t, err)
	equal(t, found, nil)
}

func testRefusals(t *testing.T, s site, branch string) {
	_, err := s.client.Get(t.Context(), 999)
	equal(t, refusal(t, err).Status, http.StatusNotFound)

	_, err = s.client.Create(t.Context(), proposal("never-pushed"))
	equal(t, refusal(t, err).Status/100, 4)

	badLogin := map[string]string{"SHIM_GIT_TOKEN": strings.Repeat("0", 40), "SHIM_GITHUB_APP_ID": "", "SHIM_GITHUB_APP_KEY": ""}
	wrong := connectWith(t, s, badLogin)
	_, err = wrong.client.Find(t.Context(), branch)
	equal(t, refusal(t, err).Status, http.StatusUnauthorized)
	equal(t, refusal(t, err).RetryAt, time.Time{})

	response, err := http.Get(s.RepoURL() + "/info/refs?service=git-upload-pack")
	testenv.Must(t, err)
	defer response.Body.Close()
	equal(t, response.StatusCode, http.StatusUnauthorized)
}
