package browser

import (
	"path/filepath"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/agentshim/agentshim/internal/testenv"
)

// display is a screen width and a colour scheme in which a page is checked.
type display struct {
	name   string
	scheme string
	width  int64
	height int64
}

// The last display stays in effect after Look.
var displays = []display{
	{name: "phone-light", scheme: "light", width: phoneWidth, height: 760},
	{name: "phone-dark", scheme: "dark", width: phoneWidth, height: 760},
	{name: "dark", scheme: "dark", width: 1280, height: 900},
	{name: "light", scheme: "light", width: 1280, height: 900},
}

const phoneWidth = 375

// smallTargets lists the controls that are too small for a finger. A link inside a sentence is exempt, as in WCAG.
const smallTargets = `[...document.querySelectorAll("a, button, summary, select, textarea, input:not([type=checkbox]), .check")]
	.filter(e => e.checkVisibility() && getComputedStyle(e).display !== "inline" && Math.min(e.offsetWidth, e.offsetHeight) < 44)
	.map(e => e.outerHTML.slice(0, 100))`

// UsePhone makes the page as narrow as a phone's.
func (b *Browser) UsePhone() { b.emulate(displays[0]) }

// Look checks that the page needs no horizontal scrolling on a phone or a desktop, and that a finger can use it on the phone.
// If Screenshots is set, it also saves a picture for each display, in a file whose name starts with name.
func (b *Browser) Look(name string) {
	b.t.Helper()
	for _, d := range displays {
		b.emulate(d)
		if b.Eval("document.documentElement.scrollWidth > innerWidth") != "false" {
			b.t.Fatalf("%s is wider than %d pixels", name, d.width)
		}
		if d.width == phoneWidth {
			b.Until(smallTargets, "")
		}
		if b.Screenshots != "" {
			b.Eval("scrollTo(0, 0)")
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			testenv.Must(b.t, err)
			testenv.Write(b.t, filepath.Join(b.Screenshots, name+"-"+d.name+".png"), string(picture))
		}
	}
}

func (b *Browser) emulate(d display) {
	b.t.Helper()
	b.run(chromedp.EmulateViewport(d.width, d.height))
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: d.scheme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	testenv.Must(b.t, err)
}
