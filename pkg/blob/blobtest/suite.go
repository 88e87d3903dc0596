// Package blobtest has the tests that every blob.Store must pass, and a store in memory. Only tests import it.
package blobtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Noise returns bytes that do not compress. The same size always gives the same bytes.
func Noise(size int) []byte {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It cannot fail.
	return noise
}

// Run checks a store against the contract of blob.Store. The store must be empty.
// If it splits blobs into parts, partSize is the size of those, so that their boundaries are tested.
func Run(t *testing.T, store blob.Store, partSize int) {
	s := suite{store: store, partSize: partSize}
	t.Run("a blob of any size is read back whole", s.sizes)
	t.Run("any part of a blob can be read", s.parts)
	t.Run("a reference survives JSON", s.json)
	t.Run("blobs can be written at the same time", s.concurrentWriters)
	t.Run("Delete deletes the blobs of one owner", s.delete)
	t.Run("a listing deletes its blobs but for the kept ones", s.deleteExcept)
	t.Run("a listing spares what was stored after it", s.deleteExceptLater)
	t.Run("a reference with another owner or hash reads nothing", s.alteredRef)
}

type suite struct {
	store    blob.Store
	partSize int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s suite) write(t *testing.T, owner string, content []byte) *blob.Ref {
	t.Helper()
	ref, err := blob.Write(t.Context(), s.store, owner, content)
	must(t, err)
	return ref
}

func (s suite) wantContent(t *testing.T, ref *blob.Ref, want []byte) {
	t.Helper()
	got, err := blob.Read(t.Context(), s.store, ref)
	if err != nil || !bytes.Equal(got, want) || ref.Size != int64(len(want)) {
		t.Errorf("Read(%v) = %d bytes, %v; want the %d bytes that were written", ref, len(got), err, len(want))
	}
}

func (s suite) wantDamaged(t *testing.T, ref *blob.Ref) {
	t.Helper()
	if _, err := blob.Read(t.Context(), s.store, ref); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("Read(%v) = %v, want ErrDamaged", ref, err)
	}
}

func (s suite) sizes(t *testing.T) {
	for _, size := range []int{0, 1, s.partSize, s.partSize + 1} {
		content := Noise(size)
		s.wantContent(t, s.write(t, "sizes", content), content)
	}
}

func (s suite) parts(t *testing.T) {
	content := Noise(s.partSize + 100)
	writer := s.store.Create(t.Context(), "parts")
	for piece := range slices.Chunk(content, s.partSize/3+1) {
		_, err := writer.Write(piece)
		must(t, err)
	}
	ref, err := writer.Finish()
	must(t, err)

	reader := s.store.Open(t.Context(), ref)
	for _, offset := range []int{s.partSize + 10, 0, s.partSize - 10, len(content) - 5, len(content), 3 * len(content)} {
		buffer := make([]byte, 20)
		n, err := reader.ReadAt(buffer, int64(offset))
		want := content[min(offset, len(content)):min(offset+len(buffer), len(content))]
		var wantErr error
		if len(want) < len(buffer) {
			wantErr = io.EOF
		}
		if !bytes.Equal(buffer[:n], want) || !errors.Is(err, wantErr) {
			t.Errorf("ReadAt(%d) = %x, %v; want %x, %v", offset, buffer[:n], err, want, wantErr)
		}
	}
}

func (s suite) json(t *testing.T) {
	ref := s.write(t, "json", []byte("content"))
	encoded, err := json.Marshal(ref)
	must(t, err)
	decoded := &blob.Ref{}
	must(t, json.Unmarshal(encoded, decoded))
	if !reflect.DeepEqual(decoded, ref) {
		t.Errorf("%v came back as %v", ref, decoded)
	}
	s.wantContent(t, decoded, []byte("content"))
	reordered := editJSON(t, ref, nil)
	s.wantContent(t, reordered, []byte("content"))
}

// editJSON returns a reference after a round trip through JSON, in which some of its members are replaced.
func editJSON(t *testing.T, ref *blob.Ref, replacements map[string]any) *blob.Ref {
	encoded, err := json.Marshal(ref)
	must(t, err)
	members := map[string]any{}
	must(t, json.Unmarshal(encoded, &members))
	for name, value := range replacements {
		members[name] = value
	}
	encoded, err = json.Marshal(members)
	must(t, err)
	edited := &blob.Ref{}
	must(t, json.Unmarshal(encoded, edited))
	return edited
}

func (s suite) concurrentWriters(t *testing.T) {
	refs := make([]*blob.Ref, 4)
	var writers errgroup.Group
	for i := range refs {
		writers.Go(func() error {
			ref, err := blob.Write(t.Context(), s.store, "concurrent", fmt.Append(nil, i))
			refs[i] = ref
			return err
		})
	}
	must(t, writers.Wait())
	for i, ref := range refs {
		s.wantContent(t, ref, fmt.Append(nil, i))
	}
}

func (s suite) delete(t *testing.T) {
	first := s.write(t, "delete", []byte("first"))
	other := s.write(t, "delete-other", []byte("other"))
	second := s.write(t, "delete", []byte("second"))
	must(t, s.store.Delete(t.Context(), "delete"))
	must(t, s.store.Delete(t.Context(), "nobody"))
	s.wantDamaged(t, first)
	s.wantDamaged(t, second)
	s.wantContent(t, other, []byte("other"))
}

func (s suite) deleteExcept(t *testing.T) {
	long := Noise(s.partSize + 1)
	other := s.write(t, "except-other", []byte("other"))
	older := s.write(t, "except", []byte("older"))
	kept := s.write(t, "except", long)
	empty := s.write(t, "except", nil)
	newer := s.write(t, "except", long)
	listing, err := s.store.List(t.Context(), "except")
	must(t, err)
	for range 2 {
		must(t, listing.DeleteExcept(t.Context(), []*blob.Ref{kept, empty, other}))
	}
	s.wantDamaged(t, older)
	s.wantDamaged(t, newer)
	s.wantContent(t, kept, long)
	s.wantContent(t, empty, nil)
	s.wantContent(t, other, []byte("other"))
}

func (s suite) deleteExceptLater(t *testing.T) {
	ofNothing, err := s.store.List(t.Context(), "later")
	must(t, err)
	first := s.write(t, "later", []byte("first"))
	ofFirst, err := s.store.List(t.Context(), "later")
	must(t, err)
	second := s.write(t, "later", []byte("second"))

	must(t, ofNothing.DeleteExcept(t.Context(), nil))
	s.wantContent(t, first, []byte("first"))
	must(t, ofFirst.DeleteExcept(t.Context(), nil))
	s.wantDamaged(t, first)
	s.wantContent(t, second, []byte("second"))
}

func (s suite) alteredRef(t *testing.T) {
	ref := s.write(t, "altered", []byte("content"))
	for name, value := range map[string]any{"owner": "stranger", "sha256": "00"} {
		s.wantDamaged(t, editJSON(t, ref, map[string]any{name: value}))
	}
}
