// Package browser drives the console in a real Chromium.
package browser

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// Browser is one tab.
type Browser struct {
	// Screenshots, if set, is a folder for the pictures that Look takes.
	Screenshots string
	t           testenv.T
	ctx         context.Context
	mu          sync.Mutex
	// errors are those of the browser's console, and requests every URL that it has asked for.
	errors, requests []string
}

// New fails the test at its end if the browser has logged an error.
func New(t testenv.T) *Browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU,
		chromedp.UserDataDir(testenv.Dir(t)), chromedp.WSURLReadTimeout(time.Minute), chromedp.WindowSize(1200, 800), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator, chromedp.WithErrorf(func(string, ...any) {}))
	b := &Browser{t: t, ctx: ctx}
	err := chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			b.errors = append(b.errors, e.ExceptionDetails.Text+" "+cmp.Or(e.ExceptionDetails.Exception, &runtime.RemoteObject{}).Description)
		case *cdplog.EventEntryAdded:
			if e.Entry.Level == "error" {
				b.errors = append(b.errors, e.Entry.Text+" "+e.Entry.URL)
			}
		case *network.EventRequestWillBeSent:
			b.requests = append(b.requests, e.Request.URL)
		}
	})
	testenv.Must(t, err)
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		release()
		if len(b.errors) > 0 {
			t.Fatalf("the browser logged %q", b.errors)
		}
	})
	return b
}

// Forgive drops the errors so far that hold part.
func (b *Browser) Forgive(part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.errors = slices.DeleteFunc(b.errors, func(logged string) bool { return strings.Contains(logged, part) })
}

func (b *Browser) run(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.t.Fatalf("%v, on a page that shows %.1000s", err, b.Eval("document.body.innerText"))
	}
}

// Eval returns "" while there is no page.
func (b *Browser) Eval(expression string) (value string) {
	value, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return value
}

// Open goes to a URL, which may be only its "#" part.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.Eval(fmt.Sprintf("[window.isLeaving = true, location.href = %q]", url))
	if !strings.Contains(url, "#") { // or else the next step could work on the old page
		testenv.Eventually(b.t, time.Minute, url+" has loaded", func() bool { return b.Eval("window.isLeaving") == "undefined" })
	}
}

// Sees waits until the page shows each of the parts.
func (b *Browser) Sees(parts ...string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		shown := b.Eval("document.body.innerText")
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(shown, part) }) || time.Now().After(deadline) {
			rig.Contains(b.t, shown, parts...)
			return
		}
	}
}

// focus waits for the element that a script finds, since a page may still be drawing.
func (b *Browser) focus(what, find string) {
	b.t.Helper()
	testenv.Eventually(b.t, time.Minute, what+" has the focus", func() bool {
		return b.Eval("(e => (e?.focus(), e && e === document.activeElement))("+find+")") == "true"
	})
}

// Press uses the keyboard, so every test also shows that it can be done without a mouse.
func (b *Browser) Press(text string) {
	b.t.Helper()
	b.focus(text, fmt.Sprintf(`[...document.querySelectorAll("a, button")].findLast(e => e.checkVisibility() && e.textContent.startsWith(%q))`, text))
	b.run(chromedp.KeyEvent("\r"))
}

// Write replaces the text in the field with that name.
func (b *Browser) Write(name, text string) {
	b.t.Helper()
	b.focus(name, fmt.Sprintf(`document.querySelector("[name=%s]")`, name))
	b.Eval(fmt.Sprintf("[document.activeElement.select(), document.execCommand('insertText', false, %q)]", text))
}

// SignIn signs in with a token, and waits for the overview.
func (b *Browser) SignIn(service *rig.Service, token string) {
	b.Open(service.URL)
	b.Write("token", token)
	b.Press("Sign in")
	b.Sees("Workers")
}

// Look checks that the page fits a phone, and takes its pictures if they are wanted.
func (b *Browser) Look(name string) {
	b.t.Helper()
	for _, look := range []struct {
		name, theme string
		width       int64
	}{{"phone-light", "light", 375}, {"phone-dark", "dark", 375}, {"dark", "dark", 1200}, {"light", "light", 1200}} {
		b.run(chromedp.EmulateViewport(look.width, 760))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.theme}}})
		testenv.Must(b.t, err)
		if b.Eval("document.documentElement.scrollWidth > innerWidth") != "false" {
			b.t.Fatalf("%s is wider than %d pixels", name, look.width)
		}
		if b.Screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			testenv.Must(b.t, err)
			testenv.Write(b.t, filepath.Join(b.Screenshots, name+"-"+look.name+".png"), string(picture))
		}
	}
}

// Requests returns every URL that has been asked for.
func (b *Browser) Requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Cookies returns those of the page.
func (b *Browser) Cookies() []*network.Cookie {
	result, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	testenv.Must(b.t, err)
	return result.Cookies
}
