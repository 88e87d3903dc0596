package console_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/network"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestWhatAgentsAndCallersWriteStaysText(t *testing.T) {
	t.Parallel()
	serve := rig.New(t).StandIn().Serve()
	const markup = `<img src=x onerror=alert(1)>`
	turn := serve.Client().Talk("claude", rig.Args{"context_id": markup, "permission": "full"}).Say(fmt.Sprintf(
		"%s [[shell echo '<script>x</script>' > '%[1]s']] "+
			"[[say %[1]s [click](javascript:alert(1)) ![picture](%s/leak.png) [site](https://example.com)]]",
		markup, serve.URL))
	b := newBrowser(t)
	b.SignIn(serve.URL, rig.Token)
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
	b.Until(showsFolder, "true")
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
	b.SignIn(gateway.URL, "guest")
	b.Press("Jobs")
	b.Sees("until test")
	rig.Lacks(t, b.Text(), "owner")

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
	b.Sees("Steps", "until test")
	gateway.Kill()
	b.Sees("does not answer")
	b.Look("reconnecting")
	gateway = r.Gateway(rig.Env{"SHIM_LISTEN": gateway.Address}) // another process
	testenv.Write(t, fmt.Sprintf("/proc/%d/cwd/gate", gateway.ClientAs("guest").Status(id).PID), "")
	b.Sees("completed", "\nafter the restart\n")
	rig.Lacks(t, b.Text(), "does not answer")

	testenv.Write(t, file, "callers: []")
	b.Press("Jobs")
	b.Sees("Sign in to")
	b.Forgive("Failed to load resource")
}

func TestTheCommandLendsTheLocalEngineAnAddress(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	cmd := rig.New(t).StandIn().Local().Command(nil, "console", "--print")
	printed, err := cmd.StdoutPipe()
	testenv.Must(t, errors.Join(err, cmd.Start()))
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	var link string
	_, err = fmt.Fscanln(printed, &link)
	testenv.Must(t, err)
	base, _, _ := strings.Cut(link, "/#")
	rig.Equal(t, []bool{rig.Get(base) != "", rig.Get(base+"/api/overview") != ""}, []bool{true, false})
	b.Open(link)
	b.Press("Or begin")
	b.Write("text", "[[say on the **laptop**]]")
	b.Press("Send")
	b.Sees("on the laptop", "completed")
}
