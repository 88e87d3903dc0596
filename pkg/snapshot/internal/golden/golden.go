// Package golden keeps stored chains as files in testdata. Only tests import it.
//
// A folder has one file for each blob, named so that they sort in the order in which they were written to an empty NATS,
// and chains.json, which has the chain as it was after each turn.
package golden

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// Owner owns the blobs of every golden chain.
const Owner = "golden"

// Update says that the golden files of the current format are to be written again. That is right only until the format is released.
var Update = flag.Bool("update", false, "write the golden files of the current format again")

// Blobs returns the contents of the blobs in a folder, oldest first.
func Blobs(t testing.TB, dir string) [][]byte {
	names, err := filepath.Glob(filepath.Join(dir, "*.blob"))
	testenv.Must(t, err)
	var blobs [][]byte
	for _, name := range names {
		content, err := os.ReadFile(name)
		testenv.Must(t, err)
		blobs = append(blobs, content)
	}
	return blobs
}

// Load puts the blobs of a folder on a new NATS, where the references that were made for them then find them.
func Load(t *testing.T, dir string) (blob.Store, []job.Chain) {
	store := testenv.Bus(t).Blobs()
	for _, content := range Blobs(t, dir) {
		_, err := blob.Write(t.Context(), store, Owner, content)
		testenv.Must(t, err)
	}
	encoded, err := os.ReadFile(filepath.Join(dir, "chains.json"))
	testenv.Must(t, err)
	var chains []job.Chain
	testenv.Must(t, json.Unmarshal(encoded, &chains))
	return store, chains
}

// Record writes a folder for Load, with the blobs that write stores and the chains that it returns.
func Record(t *testing.T, dir string, write func(blob.Store) []job.Chain) {
	testenv.Must(t, os.RemoveAll(dir))
	testenv.Must(t, os.MkdirAll(dir, 0o755))
	chains := write(&recordingStore{Store: testenv.Bus(t).Blobs(), dir: dir})
	encoded, err := json.Marshal(chains)
	testenv.Must(t, err)
	testenv.Write(t, filepath.Join(dir, "chains.json"), string(encoded)+"\n")
}

type recordingStore struct {
	blob.Store
	dir      string
	finished int
}

func (s *recordingStore) Create(ctx context.Context, owner string) blob.Writer {
	return &recordingWriter{ctx: ctx, store: s, owner: owner}
}

type recordingWriter struct {
	bytes.Buffer
	ctx   context.Context
	store *recordingStore
	owner string
}

func (w *recordingWriter) Finish() (*blob.Ref, error) {
	w.store.finished++
	name := filepath.Join(w.store.dir, fmt.Sprintf("%02d.blob", w.store.finished))
	if err := os.WriteFile(name, w.Bytes(), 0o644); err != nil {
		return nil, err
	}
	return blob.Write(w.ctx, w.store.Store, w.owner, w.Bytes())
}
