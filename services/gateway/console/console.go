// Package console is the web console's files. They are plain modules that a browser loads as they are.
// It calls the same tools as any client, and has no rule of its own.
package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"maps"
	"net/http"
	"path"
	"time"
)

//go:embed web
var web embed.FS

// With Trusted Types, no string can become markup except through the one policy in markdown.js.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types markdown"

// Serve adds the page at / and its files under /console/.
func Serve(mux *http.ServeMux) {
	// A system's own table may be wrong, and a browser runs no module of another type.
	types := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
	serve := func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(r.PathValue("file"), "index.html")
		content, err := web.ReadFile("web/" + name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		maps.Copy(w.Header(), http.Header{
			"Content-Type": {types[path.Ext(name)] + "; charset=utf-8"}, "Content-Security-Policy": {policy}, "X-Content-Type-Options": {"nosniff"},
			"Referrer-Policy": {"same-origin"}, "Cache-Control": {"no-cache"}, "Etag": {fmt.Sprintf(`"%x"`, sha256.Sum256(content))},
		})
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
	mux.HandleFunc("GET /{$}", serve)
	mux.HandleFunc("GET /console/{file}", serve)
}
