package forge_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/forge/forgetest"
)

// TestGitea has all its cases share one server, since that takes seconds to start.
func TestGitea(t *testing.T) {
	t.Parallel()
	s := connect(t, forgetest.Gitea(t))
	runSuite(t, s)

	address := strings.TrimPrefix(s.Settings()["SHIM_FORGES"], "gitea=")
	api, err := sdk.NewClient(address, sdk.SetToken(s.settings.GitToken), sdk.SetGiteaVersion(""))
	testenv.Must(t, err)
	s.push(t, "draft", "mended", "writer")

	t.Run("a draft always may conflict", func(t *testing.T) {
		pull := s.open(t, "draft")
		testenv.Eventually(t, 20*time.Second, "no conflict", func() bool { return !s.get(t, pull.Number).MayConflict })
		draft := pull
		draft.Draft = true
		testenv.Must(t, s.client.Update(t.Context(), pull, draft))
		equal(t, s.get(t, pull.Number).MayConflict, true)
	})

	t.Run("a success replaces a failure", func(t *testing.T) {
		pull := s.open(t, "mended")
		s.FailCheck(pull.Number, "unit", "it has failed")
		equal(t, len(s.failedChecks(t, pull.Number)), 1)
		_, _, err := api.CreateStatus("team", "app", pull.Head, sdk.CreateStatusOption{Context: "unit", State: sdk.StatusSuccess})
		testenv.Must(t, err)
		equal(t, len(s.failedChecks(t, pull.Number)), 0)
	})

	// This comes last, since the account gives up its rights for good.
	t.Run("a mere writer can open but not follow", func(t *testing.T) {
		_, err := api.AddCollaborator("team", "app", "agentshim", sdk.AddCollaboratorOption{Permission: new(sdk.AccessModeWrite)})
		testenv.Must(t, err)
		equal(t, s.open(t, "writer").IsOpen, true)
		_, err = s.client.MayWrite(t.Context(), forge.Author{ID: 1, Name: string(forgetest.Maintainer)})
		equal(t, refusal(t, err).Status, http.StatusForbidden)
		if err := s.client.CheckCanFollow(t.Context()); err == nil || !strings.Contains(err.Error(), "admin") {
			t.Errorf("got %v, want the advice to make the account an admin", err)
		}
	})
}
