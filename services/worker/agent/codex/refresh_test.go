package codex

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

// refresh does what the CLI does: it asks its gate for new tokens, and saves them if it gets any.
func refresh(gate *refreshGate) error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(gate.variables[tokenURLVariable], "application/json", strings.NewReader(`{"refresh_token":"old"}`))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	tokens, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return fmt.Errorf("the gate answered %s: %w", response.Status, err)
	}
	if string(tokens) == "{}" {
		return nil
	}
	return os.WriteFile(gate.authFile, tokens, 0o600)
}

func TestCLIsThatShareALoginSpendItsRefreshTokenOnce(t *testing.T) {
	var spent atomic.Int32
	tokenServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		spent.Add(1)
		fmt.Fprint(w, `{"refresh_token":"new"}`)
	}))
	defer tokenServer.Close()
	authFile := filepath.Join(t.TempDir(), "auth.json")
	testenv.Write(t, authFile, `{"refresh_token":"old"}`)

	var clis sync.WaitGroup
	for range 4 {
		gate, err := openRefreshGate(authFile, map[string]string{tokenURLVariable: tokenServer.URL})
		testenv.Must(t, err)
		t.Cleanup(gate.close)
		clis.Go(func() {
			if err := refresh(gate); err != nil {
				t.Error(err)
			}
		})
	}
	clis.Wait()
	if got := spent.Load(); got != 1 {
		t.Errorf("the refresh token was spent %d times, want once", got)
	}
}
