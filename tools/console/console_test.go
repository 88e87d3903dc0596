// Package console_test uses the console as a person would.
package console_test

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/browser"
	"github.com/agentshim/agentshim/tools/rig"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of each page, in both themes and at a phone's width")

func newBrowser(t *testing.T) *browser.Browser {
	b := browser.New(t)
	b.Screenshots = *screenshots
	return b
}

const answer = "`total()` skipped the **last** item. It now sums them all."

func TestATurnFromSignInToReset(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	origin := testenv.Dir(t)
	testenv.Commit(t, origin, map[string]string{
		"cart.py":       "def total(prices):\n    return sum(prices[:-1])\n",
		"docs/notes.md": "some notes\n",
		"fix.sh":        "sed -i 's/\\[:-1.//' cart.py\necho 'assert total([1, 2]) == 3' > test_cart.py\n",
	})
	serve := r.Serve(rig.Env{
		"SHIM_ALLOWED_REPOS": "file://" + origin,
		"SHIM_ISOLATION":     "context",
		"SHIM_TRACE_URL":     "http://127.0.0.1:16686/trace/",
	})
	b := newBrowser(t)
	b.Open(serve.URL)
	b.Write("token", "wrong")
	b.Press("Sign in")
	b.Sees("not known")
	b.Forgive("401")
	b.Look("sign-in")
	b.SignIn(serve, rig.Token)
	b.Sees("Connect a client", clis.Tested("@anthropic-ai/claude-code"), "npm install -g @openai/codex")
	b.Look("overview-new")

	b.Press("Or begin")
	b.Write("context_id", "cart-total")
	b.Write("repo", "file://"+origin)
	b.Write("text", "The cart's total is too low. [[read cart.py]] [[shell sh fix.sh]] [[say "+answer+"]]")
	b.Look("new-conversation")
	b.Press("Send")
	b.Sees("total() skipped the last item", "test_cart.py")
	b.Write("text", "Go on. [[say So **far**]] [[stall]]")
	b.Press("Send")
	b.Sees("So far", "running")
	b.Press("docs/")
	b.Press("notes.md")
	b.Sees("some notes")
	b.Look("conversation")

	b.Press("Details and diff")
	b.Sees("-    return sum(prices[:-1])", "+    return sum(prices)", "sh fix.sh", "300 in", "Worker", "file://"+origin)
	counts := b.Eval(`document.querySelectorAll(".added").length + " " + document.querySelectorAll("a[href*='16686/trace/']").length`)
	rig.Equal(t, counts, "2 1")
	b.Look("job")
	b.Press("Jobs")
	b.Sees("writing", "completed", "file://"+origin)
	b.Look("jobs")
	b.Press("Go on.")
	b.Sees("So far")
	b.Press("Stop")
	b.Sees("It was stopped")
	b.Look("job-stopped")
	b.Press("Overview")
	b.Sees("Failures")
	b.Look("overview")

	b.Press("Conversations")
	b.Sees("Last used")
	b.Look("conversations")
	b.Press("cart-total")
	b.Press("Reset")
	b.Look("reset")
	b.Press("Keep it")
	rig.Contains(t, serve.Client().Call("list_sessions", nil).Text, "cart-total")
	b.Press("Reset")
	b.Press("Delete it")
	b.Sees("No conversations yet")
	b.Press("Sign out")
	b.Sees("Sign in to")
}

func TestWhatAgentsAndCallersWriteStaysText(t *testing.T) {
	t.Parallel()
	serve := rig.New(t).StandIn().Serve()
	const markup = `<img src=x onerror=alert(1)>`
	turn := serve.Client().Talk("claude", rig.Args{"context_id": markup, "permission": "full"}).Say(fmt.Sprintf(
		"%s [[shell echo '<script>x</script>' > '%[1]s']] "+
			"[[say %[1]s [click](javascript:alert(1)) ![picture](%s/leak.png) [site](https://example.com)]]",
		markup, serve.URL))
	b := newBrowser(t)
	b.SignIn(serve, rig.Token)
	wantText := func(parts ...string) {
		t.Helper()
		b.Sees(append(parts, markup)...)
		injected := b.Eval(`document.querySelectorAll("main :is(img, script, a:not([href^='#/'], [href^='https://example.com']))").length`)
		rig.Equal(t, injected, "0")
	}
	b.Press("Jobs")
	wantText("Prompt")
	b.Open("#/job?id=" + turn.JobID)
	wantText("click (javascript:alert(1))", "picture (image: ", "+<script>x</script>")
	b.Press("Conversations")
	wantText("Last used")
	b.Press(markup)
	b.Sees("Download all")
	b.Press(markup)
	wantText("← ", "<script>x</script>\n")
	rig.Contains(t, b.Eval(`(() => { try { document.body.innerHTML = "<b>" } catch (refusal) { return refusal } })()`), "TrustedHTML")
	b.Forgive("TrustedHTML")
	for _, url := range b.Requests() {
		if !strings.HasPrefix(url, serve.URL) || strings.Contains(url, "leak.png") {
			t.Errorf("the page asked for %s", url)
		}
	}
}

func TestASessionWorksOnAnyGatewayOnlyFromItsPageAndDiesWithItsToken(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	file := testenv.Dir(t) + "/callers.yaml"
	r.Env["SHIM_CALLERS_FILE"] = file
	testenv.Write(t, file, fmt.Sprintf("callers: [{name: guest, token_sha256: %x}]", sha256.Sum256([]byte("guest"))))
	gateway := r.Gateway()
	b := newBrowser(t)
	r.Worker("claude")
	gateway.Client().Talk("claude").Say("the owner's prompt")
	const prompt = "[[shell until test -e gate; do sleep 0.05; done]] [[say after the restart]]"
	id := gateway.ClientAs("guest").Ask("claude", prompt, rig.Args{"permission": "edit"})
	b.SignIn(gateway, "guest")
	b.Press("Jobs")
	b.Sees("until test")
	rig.Lacks(t, b.Eval("document.body.innerText"), "owner")

	cookies := b.Cookies()
	rig.Equal(t, []any{len(cookies), cookies[0].HTTPOnly, cookies[0].SameSite}, []any{1, true, network.CookieSameSiteStrict})
	key := b.Eval("localStorage.sessionKey")
	for headers, want := range map[[2]string]int{{key, ""}: 200, {"", ""}: 401, {"wrong", ""}: 401, {key, "http://127.0.0.1:1"}: 403} {
		request, _ := http.NewRequest(http.MethodPost, gateway.URL+"/api/tools/list_jobs", nil)
		request.Header = http.Header{
			"Cookie":                {cookies[0].Name + "=" + cookies[0].Value},
			"Agentshim-Session-Key": {headers[0]},
			"Origin":                {headers[1]},
		}
		response, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		rig.Equal(t, []any{response.StatusCode, response.Body.Close()}, []any{want, nil})
	}

	b.Open("#/job?id=" + id)
	b.Sees("Tool calls", "until test")
	gateway.Kill()
	b.Sees("does not answer")
	b.Look("reconnecting")
	gateway = r.Gateway(rig.Env{"SHIM_LISTEN": gateway.Address}) // another process
	testenv.Write(t, fmt.Sprintf("/proc/%d/cwd/gate", gateway.ClientAs("guest").Status(id).PID), "")
	b.Sees("completed", "Answer\n\nafter the restart")
	rig.Lacks(t, b.Eval("document.body.innerText"), "does not answer")

	testenv.Write(t, file, "callers: []")
	b.Press("Jobs")
	b.Sees("Sign in to")
	b.Forgive("Failed to load resource")
}

func TestSigningInThroughTheProviderAndFromTheCommandLine(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	file := testenv.Dir(t) + "/callers.yaml"
	testenv.Write(t, file, "callers: [{group: engineers}]")
	r.WithProvider()
	serve := r.Serve(rig.Env{"SHIM_CALLERS_FILE": file, "SHIM_ISOLATION": "context"})
	b := newBrowser(t)
	b.Open(serve.URL)
	b.Press("Use your team's account")
	b.Sees("person@example.com", "Workers")
	link := strings.TrimSpace(r.Run(nil, "console", "--print").Want(t, 0, serve.URL))
	b.Open(link)
	b.Sees("owner", "Workers")
	b.Open(link)
	b.Sees("used already")
	b.Forgive("401")

	// With no server, the command lends the local engine an address.
	cmd := rig.New(t).StandIn().Local().Command(nil, "console", "--print")
	printed, err := cmd.StdoutPipe()
	testenv.Must(t, errors.Join(err, cmd.Start()))
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	_, err = fmt.Fscanln(printed, &link)
	testenv.Must(t, err)
	base, _, _ := strings.Cut(link, "/#")
	rig.Equal(t, []bool{rig.Get(base) != "", rig.Get(base+"/api/overview") != ""}, []bool{true, false})
	b.Open(link)
	b.Press("Or begin")
	b.Write("text", "[[say on the **laptop**]]")
	b.Press("Send")
	b.Sees("on the laptop")
}

func TestADownloadThatIsBehindSaysSo(t *testing.T) {
	t.Parallel()
	serve := rig.New(t).StandIn().Serve(rig.Env{"SHIM_MAX_WORKSPACE_MB": "1"})
	talk := serve.Client().Talk("claude", rig.Args{"context_id": "unsaved"})
	talk.Say("[[shell echo saved > small]]")
	talk.Send("[[shell head -c 3000000 /dev/urandom > large]]").Want(t, "completed", "store_error")
	b := newBrowser(t)
	b.SignIn(serve, rig.Token)
	b.Press("Conversations")
	b.Press("unsaved")
	b.Press("Download all")
	b.Sees("This export is out of date")
}

func TestACopysChangesAreAppliedAndUndone(t *testing.T) {
	t.Parallel()
	project := testenv.Dir(t)
	serve := rig.New(t).StandIn().Serve(rig.Env{"SHIM_WORKDIR": project, "SHIM_PERMISSION": "full"})
	turn := serve.Client().Talk("claude").Say("[[shell echo new >file]]", rig.Args{"isolate": true})
	b := newBrowser(t)
	b.SignIn(serve, rig.Token)
	b.Open(serve.URL + "/#/job?id=" + turn.JobID)
	b.Press("Apply to the folder")
	b.Sees("Changed in " + project + ": file.")
	rig.Equal(t, rig.Shell(t, "cat", project+"/file"), "new\n")
	b.Look("job-in-a-copy")
	b.Press("Undo there")
	testenv.Eventually(t, time.Minute, "the file is gone", func() bool { return rig.Shell(t, "ls", "-A", project) == "" })
}
