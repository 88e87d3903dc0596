package browser

import (
	"encoding/base64"
	"fmt"

	"github.com/chromedp/chromedp"
)

// focus gives the focus to the element that the expression find returns. It retries, because the page may still be drawing.
func (b *Browser) focus(find string) {
	b.t.Helper()
	b.Until("(e => (e?.focus(), e === document.activeElement))("+find+")", "true")
}

// Press activates the last visible link, button or summary whose label starts with text.
// It uses the keyboard, so every test also shows that the console works without a mouse.
func (b *Browser) Press(text string) {
	b.t.Helper()
	const find = `[...document.querySelectorAll("a, button, summary")].findLast(
		e => e.checkVisibility() && !e.ariaDisabled && e.textContent.startsWith(%q))`
	b.focus(fmt.Sprintf(find, text))
	b.run(chromedp.KeyEvent("\r"))
}

// Write replaces the text in the field with that name.
func (b *Browser) Write(name, text string) {
	b.t.Helper()
	b.focus(field(name))
	b.Eval(fmt.Sprintf("[document.activeElement.select(), document.execCommand('insertText', false, %q)]", text))
}

// Type adds to the text in the field with that name.
func (b *Browser) Type(name, text string) {
	b.t.Helper()
	b.focus(field(name))
	b.Eval(fmt.Sprintf("[document.activeElement.selectionStart = 1e9, document.execCommand('insertText', false, %q)]", text))
}

// Holds waits until the field with that name has that value.
func (b *Browser) Holds(name, value string) {
	b.t.Helper()
	b.Until(field(name)+"?.value", value)
}

func field(name string) string { return fmt.Sprintf(`document.querySelector("[name=%s]")`, name) }

// Tick checks the box with that name, with the keyboard.
func (b *Browser) Tick(name string) {
	b.t.Helper()
	b.focus(field(name))
	b.run(chromedp.KeyEvent(" "))
}

// Choose picks a value in the list with that name.
func (b *Browser) Choose(name, value string) {
	b.t.Helper()
	b.focus(field(name))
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
