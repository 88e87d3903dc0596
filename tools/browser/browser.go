// Package browser drives the console in a real Chromium.
package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// Browser is one tab of a Chromium. Its methods fail the test when a step does not succeed.
type Browser struct {
	// Screenshots, if set, is the folder in which Look saves its pictures.
	Screenshots string

	t   testenv.T
	ctx context.Context
	log *activityLog
}

// New starts a browser that can reach only 127.0.0.1. When the test ends, the browser is closed,
// and the test fails if a page has logged an error that Forgive has not excused.
func New(t testenv.T) *Browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")),
		chromedp.NoSandbox,
		chromedp.DisableGPU,
		chromedp.UserDataDir(testenv.Dir(t)),
		chromedp.WSURLReadTimeout(time.Minute),
		chromedp.WindowSize(1200, 800),
		chromedp.IgnoreCertErrors, // A test's proxy signs its own.
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator, chromedp.WithErrorf(func(string, ...any) {}))
	b := &Browser{t: t, ctx: ctx, log: &activityLog{}}
	b.attach()
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // If the browser does not close, release kills it.
		release()
		if logged := b.log.errorsSoFar(); len(logged) > 0 {
			t.Fatalf("the browser logged %q", logged)
		}
	})
	return b
}

// NewTab opens another tab of the same browser.
func (b *Browser) NewTab() *Browser {
	tab := *b
	tab.ctx, _ = chromedp.NewContext(b.ctx) // It ends with the first tab.
	tab.attach()
	return &tab
}

// attach makes the tab behave as one in a window of its own, which is visible and has the focus.
func (b *Browser) attach() {
	testenv.Must(b.t, chromedp.Listen(b.ctx, b.log.record))
	_, err := chromedp.Call(b.ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	testenv.Must(b.t, err)
}

// Forgive excuses the errors that contain part, both earlier and later ones. Tests call it when they provoke errors on purpose.
func (b *Browser) Forgive(part string) { b.log.forgive(part) }

// Download presses a button, and returns the content of the file with that name, which the browser then saves.
func (b *Browser) Download(button, name string) string {
	b.t.Helper()
	dir := testenv.Dir(b.t)
	behavior := cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir}
	_, err := chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, behavior)
	testenv.Must(b.t, err)
	b.Press(button)
	var content []byte
	testenv.Eventually(b.t, time.Minute, name+" is saved", func() bool {
		content, err = os.ReadFile(filepath.Join(dir, name))
		unfinished, _ := filepath.Glob(filepath.Join(dir, "*.crdownload"))
		return err == nil && len(content) > 0 && len(unfinished) == 0
	})
	return string(content)
}

// Requests returns every URL that the browser has requested.
func (b *Browser) Requests() []string { return b.log.requestsSoFar() }

func (b *Browser) run(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.t.Fatalf("%v, on a page that shows %.1000s", err, b.Text())
	}
}

// Eval evaluates a JavaScript expression and returns its value as a string. It returns "" while no page is loaded.
func (b *Browser) Eval(expression string) string {
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return value
}

// Text returns all that the page shows.
func (b *Browser) Text() string { return b.Eval("document.body.innerText") }

// Open goes to a URL, or to a fragment such as "#/jobs" on the current page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.Eval(fmt.Sprintf("[window.isLeaving = true, location.href = %q]", url))
	if strings.Contains(url, "#") {
		return
	}
	// The marker disappears with the old page. Without this wait, the next step could act on that page.
	testenv.Eventually(b.t, time.Minute, url+" has loaded", func() bool { return b.Eval("window.isLeaving") == "undefined" })
}

// Reload loads the page anew.
func (b *Browser) Reload() {
	b.t.Helper()
	b.Eval("[window.isLeaving = true, location.reload()]")
	b.Until("window.isLeaving", "undefined")
}

// Until waits up to 30 seconds until an expression has that value.
func (b *Browser) Until(expression, want string) {
	b.t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for b.Eval(expression) != want {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s is %q, want %q, on a page that shows %.2000s", expression, b.Eval(expression), want, b.Text())
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Sees waits up to 30 seconds until the page shows all of the parts.
func (b *Browser) Sees(parts ...string) {
	b.t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	shown := b.Text()
	for !containsAll(shown, parts) && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
		shown = b.Text()
	}
	rig.Contains(b.t, shown, parts...)
}

func containsAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

// SignIn signs in with a token, and waits for the overview.
func (b *Browser) SignIn(url, token string) {
	b.t.Helper()
	b.Open(url)
	b.Write("token", token)
	b.Press("Sign in")
	b.Sees("Workers")
}

// Cookies returns the current page's cookies.
func (b *Browser) Cookies() []*network.Cookie {
	result, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	testenv.Must(b.t, err)
	return result.Cookies
}
