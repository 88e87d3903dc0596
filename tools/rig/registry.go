package rig

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"

	"github.com/agentshim/agentshim/internal/testenv"
)

// WithRegistries serves one package each for Go, npm and pip, on loopback, and sets the user's tools to that in their home.
// The packages are example.test/greeting and twice greeting. Each has a text that says "hello from the registry".
func (r *Rig) WithRegistries() {
	t := r.T
	const text = `"hello from the registry"`
	const module = "/go/example.test/greeting/@v/"
	const goMod = "module example.test/greeting\n"
	const wheel = "greeting-1.0-py3-none-any.whl"
	files := map[string][]byte{
		module + "list":        []byte("v1.0.0\n"),
		module + "v1.0.0.info": []byte(`{"Version":"v1.0.0"}`),
		module + "v1.0.0.mod":  []byte(goMod),
		module + "v1.0.0.zip": zipOf(t, map[string]string{
			"example.test/greeting@v1.0.0/go.mod":      goMod,
			"example.test/greeting@v1.0.0/greeting.go": "package greeting\n\nconst Text = " + text + "\n",
		}),
		"/npm/greeting/-/greeting-1.0.0.tgz": tarOf(t, map[string]string{
			"package/package.json": `{"name":"greeting","version":"1.0.0"}`,
			"package/index.js":     "module.exports = " + text + "\n",
		}),
		"/pip/greeting/": []byte(`<!DOCTYPE html><a href="/pip/` + wheel + `">` + wheel + `</a>`),
		"/pip/" + wheel: zipOf(t, map[string]string{
			"greeting.py":                     "text = " + text + "\n",
			"greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
			"greeting-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"greeting-1.0.dist-info/RECORD":   "",
		}),
	}
	serve := func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/npm/greeting" {
			fmt.Fprintf(w, `{"name":"greeting","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"greeting","version":"1.0.0",`+
				`"dist":{"tarball":"http://%s/npm/greeting/-/greeting-1.0.0.tgz"}}}}`, request.Host)
		} else if content, ok := files[request.URL.Path]; ok {
			_, _ = w.Write(content)
		} else {
			http.NotFound(w, request)
		}
	}
	// Each has a port of its own, so that allowing one does not allow the others.
	address := func() string {
		server := httptest.NewServer(http.HandlerFunc(serve))
		t.Cleanup(server.Close)
		return server.URL
	}
	for name, settings := range map[string]string{
		".config/go/env":            "GOPROXY=" + address() + "/go\nGOSUMDB=off\n",
		".config/go/telemetry/mode": "off",
		".npmrc":                    "registry=" + address() + "/npm/\naudit=false\nfund=false\nupdate-notifier=false\n",
		".config/pip/pip.conf":      "[global]\nindex-url = " + address() + "/pip\ndisable-pip-version-check = true\n",
	} {
		testenv.Write(t, filepath.Join(r.Home, name), settings)
	}
}

func zipOf(t testenv.T, files map[string]string) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		file, err := archive.Create(name)
		testenv.Must(t, err)
		_, err = file.Write([]byte(content))
		testenv.Must(t, err)
	}
	testenv.Must(t, archive.Close())
	return packed.Bytes()
}

func tarOf(t testenv.T, files map[string]string) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		testenv.Must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		testenv.Must(t, err)
	}
	testenv.Must(t, errors.Join(archive.Close(), compressed.Close()))
	return packed.Bytes()
}
