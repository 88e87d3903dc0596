package e2e_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestClaudeCodeAndCodexSignInAtAProviderThatSendsItsIssuer(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"claude", "codex"} {
		t.Run(client, func(t *testing.T) {
			newSigningClient(t, client, rig.Keycloak).signInAndAsk()
		})
	}
}

func TestSlowEachRealCLISignsInAtEachKindOfProviderAndRefreshes(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"claude", "codex", "gemini"} {
		for _, vendor := range []rig.Vendor{rig.Keycloak, rig.Auth0, rig.Entra} {
			t.Run(client+"/"+vendor.Name, func(t *testing.T) {
				c := newSigningClient(t, client, vendor)
				c.provider.Lifetime = 25 * time.Second // near enough to its end that each CLI refreshes it
				// Gemini CLI refreshes such a token for each request, also for several at once.
				c.provider.ReusesRefreshTokens = client == "gemini"
				c.signInAndAsk()
				if c.provider.Refreshes.Load() == 0 {
					t.Error("the token was never refreshed")
				}
			})
		}
	}
}

// signingClient is a real CLI on the machine of a person who has no token.
type signingClient struct {
	t        *testing.T
	name     string
	provider *rig.Provider
	serve    *rig.Service
	user     *rig.Rig
	dir      string
}

func newSigningClient(t *testing.T, name string, vendor rig.Vendor) *signingClient {
	gateway, provider := signInRig(t, vendor)
	user := rig.New(t).UncheckedUsage() // Its model serves the CLI, and no turn.
	return &signingClient{t: t, name: name, provider: provider, serve: gateway.Serve(), user: user, dir: testenv.Dir(t)}
}

func (c *signingClient) signInAndAsk() {
	askArgs := c.connect()
	if c.name == "gemini" {
		c.signInToGemini()
	} else {
		c.signInByCommand()
	}
	ask := c.command(askArgs...)
	// The brackets are escaped, so that only the gateway's agent sees the inner directive.
	ask.Stdin = strings.NewReader(`[[call agentshim ask_claude {"background":false,"prompt":"\u005b\u005bcount 7000\u005d\u005d"}]]`)
	// The answer is longer than the max_chars in the config's header, so it ends with how to get the rest.
	rig.Run(c.t, ask).Want(c.t, 0, "1234", "read_job")
	owner := rig.Env{"SHIM_URL": c.serve.URL}
	c.user.Run(owner, "usage").Want(c.t, 0, "person@example.com")
}

// connect does what `agentshim connect` tells the user and the operator to do. It returns the arguments for a prompt.
func (c *signingClient) connect() []string {
	_, port, err := net.SplitHostPort(testenv.FreeAddress())
	testenv.Must(c.t, err)
	ran := c.user.Run(rig.Env{"SHIM_URL": c.serve.URL, "SHIM_TOKEN": ""}, "connect", c.name, "--callback-port", port)
	config := ran.Want(c.t, 0, "the client "+rig.ClientID+" the redirect address ")
	_, redirect, _ := strings.Cut(ran.Err, "the redirect address ")
	c.provider.AllowRedirect(strings.TrimSpace(redirect))
	switch c.name {
	case "claude":
		// A project's .mcp.json would need approving in a session first.
		testenv.Write(c.t, filepath.Join(c.user.Home, ".claude.json"), config)
	case "codex":
		config = "analytics.enabled = false\nfeatures = {plugins = false, apps = false}\n" + config
	case "gemini":
		config = `{"general":{"enableAutoUpdate":false,"enableAutoUpdateNotification":false},` + config[1:]
	}
	return configureClient(c.user, c.name, c.dir, config)
}

func (c *signingClient) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), filepath.Join(rig.CLIDir(c.t), c.name), args...)
	cmd.Dir = c.dir
	cmd.Env = c.user.Env.With(rig.Env{
		"SHIM_TOKEN": "",
		"TERM":       "xterm",
		"BROWSER":    "true", // The test opens the address itself.
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
		"GEMINI_CLI_TRUST_WORKSPACE":               "true",
		"GEMINI_CLI_NO_RELAUNCH":                   "true",
	}).List()
	return cmd
}

func (c *signingClient) signInByCommand() {
	screen := startInTerminal(c.t, c.command("mcp", "login", "agentshim"))
	c.browse(screen)
	testenv.Must(c.t, screen.wait())
}

func (c *signingClient) signInToGemini() {
	// On a busy machine, the CLI may take its first line before it has loaded its commands, and then has the model answer that.
	const modelsAnswer = "✦ ok"
	var screen *terminal
	testenv.Eventually(c.t, 3*time.Minute, "Gemini CLI takes the command", func() bool {
		if screen != nil {
			screen.stop()
		}
		screen = startInTerminal(c.t, c.command("-m", "gemini-2.5-pro", "-i", "/mcp auth agentshim"))
		return screen.await("Do you want to continue|"+modelsAnswer) != modelsAnswer
	})
	screen.press("\r")
	c.browse(screen)
	screen.await("Successfully authenticated and reloaded tools")
	screen.stop()
}

// browse plays the browser: it opens the address that the CLI shows, and follows the provider's redirect to the CLI.
func (c *signingClient) browse(screen *terminal) {
	address := screen.await(regexp.QuoteMeta(c.provider.AuthorizationURL()) + `\?[!-~]+[^!-~]`)
	address = address[:len(address)-1]
	status, page := read(c.t, send(c.t, http.MethodGet, address, "", nil))
	if status != http.StatusOK {
		c.t.Fatalf("the sign-in ends with %d: %s", status, page)
	}
}

// terminal is a program that runs on a pseudo-terminal.
type terminal struct {
	t    *testing.T
	cmd  *exec.Cmd
	pty  *os.File
	wait func() error

	mu     sync.Mutex
	output strings.Builder
}

// decoration matches a run of escape sequences, spaces, and the characters that draw boxes.
var decoration = regexp.MustCompile(`(\x1b\[[0-9;?]*[a-zA-Z]|[\s\x{2500}-\x{259f}])+`)

func startInTerminal(t *testing.T, cmd *exec.Cmd) *terminal {
	file, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 1000}) // wide enough for an address to stay on one line
	testenv.Must(t, err)
	screen := &terminal{t: t, cmd: cmd, pty: file, wait: sync.OnceValue(cmd.Wait)}
	go func() { _, _ = io.Copy(screen, file) }() // It fails when the program ends.
	t.Cleanup(func() {
		screen.stop()
		if t.Failed() {
			t.Logf("the terminal shows:\n%s", decoration.ReplaceAllString(screen.text(), " "))
		}
	})
	return screen
}

func (s *terminal) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.Write(data)
}

func (s *terminal) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

// await returns the first match of the pattern, once the program has printed one.
func (s *terminal) await(pattern string) string {
	compiled := regexp.MustCompile(pattern)
	testenv.Eventually(s.t, 90*time.Second, "the terminal shows "+pattern, func() bool { return compiled.MatchString(s.text()) })
	return compiled.FindString(s.text())
}

func (s *terminal) press(keys string) {
	_, err := s.pty.WriteString(keys)
	testenv.Must(s.t, err)
}

func (s *terminal) stop() {
	_ = s.cmd.Process.Kill() // It may have ended.
	_ = s.wait()
	_ = s.pty.Close()
}
