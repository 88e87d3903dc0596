package testenv

import (
	"encoding/json"
	"io"
	"net/http"
	"path"
	"sync"
)

// LFS serves the batch and basic transfer APIs of Git LFS. They are separate handlers,
// because git hosts often serve the files from another host than the batch API.
type LFS struct {
	// StorageURL is the address at which the test serves Storage.
	StorageURL string
	// Objects maps each file's SHA-256, in hex, to its bytes.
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
		case batch.Operation == "download", !stored: // An upload of a stored file gets no action, so the client skips it.
			object["actions"] = map[string]any{batch.Operation: map[string]string{"href": l.StorageURL + "/" + id}}
		}
	}
	batch.Operation = ""
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch) // It fails only if the client has hung up.
}

// Storage stores a file on a PUT, and returns it on any other request. The path ends in the file's hash.
func (l *LFS) Storage(w http.ResponseWriter, r *http.Request) {
	id := path.Base(r.URL.Path)
	if r.Method == http.MethodPut {
		content, _ := io.ReadAll(r.Body) // A test notices a truncated upload from its content.
		l.Objects.Store(id, content)
		return
	}
	if content, ok := l.Objects.Load(id); ok {
		_, _ = w.Write(content.([]byte))
	}
}
