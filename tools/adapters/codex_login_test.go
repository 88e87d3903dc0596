package adapters_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// chatGPT is the backend and the token server of a ChatGPT login. Each refresh token works once.
type chatGPT struct {
	model http.Handler

	mu sync.Mutex
	// access is the only access token that works, and refresh the only refresh token.
	access, refresh string
	refreshes       int
}

func dummyToken(expiry time.Time) string {
	claims := fmt.Sprintf(`{"exp":%d,"jti":"%d","email":"user@example.com","https://api.openai.com/auth":`+
		`{"chatgpt_account_id":"account","chatgpt_user_id":"user","chatgpt_plan_type":"plus"}}`, expiry.Unix(), time.Now().UnixNano())
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

func (c *chatGPT) serveTokens(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Token string `json:"refresh_token"`
	}
	_ = json.NewDecoder(r.Body).Decode(&request) // a bad body leaves the token wrong, which is refused
	time.Sleep(time.Second)                      // a slow server lets the requests overlap
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refreshes++
	if request.Token != c.refresh {
		http.Error(w, `{"error":{"code":"refresh_token_reused","message":"already used"}}`, http.StatusUnauthorized)
		return
	}
	c.access = dummyToken(time.Now().Add(240 * time.Hour))
	c.refresh = fmt.Sprint("refresh-", c.refreshes)
	fmt.Fprintf(w, `{"id_token":%q,"access_token":%[1]q,"refresh_token":%q}`, c.access, c.refresh)
}

func (c *chatGPT) serveBackend(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	signedIn := r.Header.Get("Authorization") == "Bearer "+c.access
	c.mu.Unlock()
	switch {
	case !signedIn:
		http.Error(w, `{"error":{"code":"token_expired","message":"expired"}}`, http.StatusUnauthorized)
	case strings.HasSuffix(r.URL.Path, "/accounts/check"):
		fmt.Fprint(w, `{"accounts":[{"id":"account",`+
			`"workspace_backend_origin":"NO_CONSTRAINT","account_routing_override":"NO_CONSTRAINT"}]}`)
	case r.Header.Get("Content-Encoding") == "zstd":
		body, _ := zstd.NewReader(r.Body) // it fails only for wrong options
		defer body.Close()
		r.Body = io.NopCloser(body)
		c.model.ServeHTTP(w, r)
	default:
		c.model.ServeHTTP(w, r)
	}
}

func (c *chatGPT) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply()
}

func TestCodexTurnsAtOnceRefreshAChatGPTLoginOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	login := &chatGPT{model: r.Model, refresh: "refresh-0"}
	backend := httptest.NewServer(http.HandlerFunc(login.serveBackend))
	t.Cleanup(backend.Close)
	authFile := filepath.Join(r.Home, ".codex/auth.json")
	testenv.Write(t, authFile, fmt.Sprintf(`{"auth_mode":"chatgpt","last_refresh":"2026-01-01T00:00:00Z","tokens":`+
		`{"id_token":%q,"access_token":%[1]q,"refresh_token":"refresh-0","account_id":"account"}}`, dummyToken(time.Now().Add(-time.Hour))))
	testenv.Write(t, filepath.Join(r.Home, ".codex/config.toml"),
		fmt.Sprintf("openai_base_url = %q\nchatgpt_base_url = %q\n", backend.URL+"/v1", backend.URL+"/backend-api"))
	r.Env = r.Env.With(standInForHost(t, "auth.openai.com", http.HandlerFunc(login.serveTokens)), rig.Env{"OPENAI_API_KEY": ""})

	// Two services share the login, as do the conversations of one.
	one := r.Serve().Client()
	other := r.Serve(rig.Env{"SHIM_DATA_DIR": testenv.Dir(t)}).Client()
	talks := []*rig.Conversation{one.Talk("codex"), one.Talk("codex"), other.Talk("codex")}
	allAtOnce := func(wantRefreshes int) {
		t.Helper()
		var turns []<-chan rig.Turn
		for _, talk := range talks {
			turns = append(turns, talk.Go("hello"))
		}
		for _, turn := range turns {
			(<-turn).Want(t, "completed", "")
		}
		stored, err := os.ReadFile(authFile)
		testenv.Must(t, err)
		login.change(func() {
			rig.Equal(t, login.refreshes, wantRefreshes)
			rig.Contains(t, string(stored), login.access, login.refresh)
		})
	}
	allAtOnce(1)

	login.change(func() { login.access = "expired under the warm CLIs" })
	allAtOnce(2)
	rig.Lacks(t, talks[0].Say("[[shell env]]").Output, "REFRESH_TOKEN_URL")

	login.change(func() {
		login.access = "revoked"
		login.refresh = "revoked"
	})
	for range 2 { // in the warm CLI, and in one that resumes
		talks[0].Send("hello").Want(t, "failed", "auth_error")
	}
	one.Talk("codex").Send("hello").Want(t, "failed", "auth_error")
}
