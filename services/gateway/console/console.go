// Package console serves the web console's files, which are plain modules that a browser loads as they are.
// The pages call the same tools as any other client, so the console has no rules of its own.
package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed web
var web embed.FS

// With Trusted Types, no string can become markup except through the one policy in markdown.js.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types markdown"

// mediaTypes replaces the system's own table, which may be wrong. A browser runs no module that is served as another type.
var mediaTypes = map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

// AddRoutes serves the page at / and its files under /console/. They need no token.
func AddRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", serveFile)
	mux.HandleFunc("GET /console/{file}", serveFile)
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(r.PathValue("file"), "index.html")
	content, err := web.ReadFile("web/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", mediaTypes[path.Ext(name)]+"; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	header.Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
