package testenv

import (
	"encoding/json"
	"io"
	"net/http"
	"path"
	"sync"
)

// LFS serves the batch and basic transfer APIs of Git LFS. As on the forges, the files may lie on another host.
type LFS struct {
	// StorageURL is where Storage is served.
	StorageURL string
	// Objects holds each file's bytes by its SHA-256.
	Objects sync.Map
}

// Batch answers a POST to a repository's info/lfs/objects/batch.
func (l *LFS) Batch(w http.ResponseWriter, r *http.Request) {
	var batch struct {
		Operation string           `json:"operation,omitempty"`
		Objects   []map[string]any `json:"objects"`
	}
	if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for _, object := range batch.Objects {
		id, _ := object["oid"].(string)
		_, stored := l.Objects.Load(id)
		switch {
		case batch.Operation == "download" && !stored:
			object["error"] = map[string]any{"code": http.StatusNotFound, "message": "no such object"}
		case batch.Operation == "download", !stored:
			object["actions"] = map[string]any{batch.Operation: map[string]string{"href": l.StorageURL + "/" + id}}
		}
	}
	batch.Operation = ""
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch) // a client that has left needs no answer
}

// Storage takes and gives the files.
func (l *LFS) Storage(w http.ResponseWriter, r *http.Request) {
	id := path.Base(r.URL.Path)
	if r.Method == http.MethodPut {
		content, _ := io.ReadAll(r.Body) // a test finds a cut one
		l.Objects.Store(id, content)
	} else if content, ok := l.Objects.Load(id); ok {
		_, _ = w.Write(content.([]byte))
	}
}
