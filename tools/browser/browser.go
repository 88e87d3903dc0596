// Package browser drives the console in a real Chromium.
package browser

import (
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// Browser is one tab of a Chromium of its own. Its methods fail the test when a step does not succeed.
type Browser struct {
	// Screenshots, if set, is the folder in which Look saves its pictures.
	Screenshots string

	t   testenv.T
	ctx context.Context
	log activityLog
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
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator, chromedp.WithErrorf(func(string, ...any) {}))
	b := &Browser{t: t, ctx: ctx}
	testenv.Must(t, chromedp.Listen(ctx, b.log.record))
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // If the browser does not close, release kills it.
		release()
		if logged := b.log.errorsSoFar(); len(logged) > 0 {
			t.Fatalf("the browser logged %q", logged)
		}
	})
	return b
}

// Forgive excuses the errors logged so far that contain part. Tests call it after provoking an error on purpose.
func (b *Browser) Forgive(part string) { b.log.dropErrors(part) }

// Requests returns every URL that the browser has requested.
func (b *Browser) Requests() []string { return b.log.requestsSoFar() }

func (b *Browser) run(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.t.Fatalf("%v, on a page that shows %.1000s", err, b.visibleText())
	}
}

// Eval evaluates a JavaScript expression and returns its value as a string. It returns "" while no page is loaded.
func (b *Browser) Eval(expression string) string {
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return value
}

func (b *Browser) visibleText() string { return b.Eval("document.body.innerText") }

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

// Sees waits up to 30 seconds until the page shows all of the parts.
func (b *Browser) Sees(parts ...string) {
	b.t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	shown := b.visibleText()
	for !containsAll(shown, parts) && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
		shown = b.visibleText()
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

// focus gives the focus to the element that the expression find returns. It retries, because the page may still be drawing.
func (b *Browser) focus(description, find string) {
	b.t.Helper()
	testenv.Eventually(b.t, time.Minute, description+" has the focus", func() bool {
		return b.Eval("(e => (e?.focus(), e && e === document.activeElement))("+find+")") == "true"
	})
}

// Press activates the last visible link or button whose label starts with text.
// It uses the keyboard, so every test also shows that the console works without a mouse.
func (b *Browser) Press(text string) {
	b.t.Helper()
	const find = `[...document.querySelectorAll("a, button")].findLast(e => e.checkVisibility() && e.textContent.startsWith(%q))`
	b.focus(text, fmt.Sprintf(find, text))
	b.run(chromedp.KeyEvent("\r"))
}

// Write replaces the text in the field with that name.
func (b *Browser) Write(name, text string) {
	b.t.Helper()
	b.focus(name, fmt.Sprintf(`document.querySelector("[name=%s]")`, name))
	b.Eval(fmt.Sprintf("[document.activeElement.select(), document.execCommand('insertText', false, %q)]", text))
}

// Tick checks the box with that name, with the keyboard.
func (b *Browser) Tick(name string) {
	b.t.Helper()
	b.focus(name, fmt.Sprintf(`document.querySelector("[name=%s]")`, name))
	b.run(chromedp.KeyEvent(" "))
}

// Choose picks a value in the list with that name.
func (b *Browser) Choose(name, value string) {
	b.t.Helper()
	b.focus(name, fmt.Sprintf(`document.querySelector("[name=%s]")`, name))
	const script = `(list => [list.value = %q, list.dispatchEvent(new Event("input", {bubbles: true}))])(document.activeElement)`
	b.Eval(fmt.Sprintf(script, value))
}

// Paste gives the field that has the focus a file, as if from the clipboard.
func (b *Browser) Paste(name string, content []byte) {
	b.transfer(`new ClipboardEvent("paste", {clipboardData: transfer, bubbles: true, cancelable: true})`, name, content)
}

// Drop lets a file fall on the field that has the focus.
func (b *Browser) Drop(name string, content []byte) {
	b.transfer(`new DragEvent("drop", {dataTransfer: transfer, bubbles: true, cancelable: true})`, name, content)
}

func (b *Browser) transfer(event, name string, content []byte) {
	const script = `(transfer => [transfer.items.add(new File([Uint8Array.from(atob(%q), c => c.charCodeAt(0))], %q)),
		document.activeElement.dispatchEvent(%s)])(new DataTransfer())`
	b.Eval(fmt.Sprintf(script, base64.StdEncoding.EncodeToString(content), name, event))
}

// SignIn signs in with a token, and waits for the overview.
func (b *Browser) SignIn(service *rig.Service, token string) {
	b.Open(service.URL)
	b.Write("token", token)
	b.Press("Sign in")
	b.Sees("Workers")
}

// display is a screen width and a colour scheme in which a page is checked.
type display struct {
	name   string
	scheme string
	width  int64
}

// The last display stays in effect after Look.
var displays = []display{
	{name: "phone-light", scheme: "light", width: 375},
	{name: "phone-dark", scheme: "dark", width: 375},
	{name: "dark", scheme: "dark", width: 1200},
	{name: "light", scheme: "light", width: 1200},
}

// Look checks that the page needs no horizontal scrolling on a phone or a desktop.
// If Screenshots is set, it also saves a picture for each display, in a file whose name starts with name.
func (b *Browser) Look(name string) {
	b.t.Helper()
	for _, d := range displays {
		b.emulate(d)
		if b.Eval("document.documentElement.scrollWidth > innerWidth") != "false" {
			b.t.Fatalf("%s is wider than %d pixels", name, d.width)
		}
		if b.Screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			testenv.Must(b.t, err)
			testenv.Write(b.t, filepath.Join(b.Screenshots, name+"-"+d.name+".png"), string(picture))
		}
	}
}

func (b *Browser) emulate(d display) {
	b.t.Helper()
	b.run(chromedp.EmulateViewport(d.width, 760))
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: d.scheme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	testenv.Must(b.t, err)
}

// Cookies returns the current page's cookies.
func (b *Browser) Cookies() []*network.Cookie {
	result, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	testenv.Must(b.t, err)
	return result.Cookies
}
