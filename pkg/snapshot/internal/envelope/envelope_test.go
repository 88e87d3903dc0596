package envelope

import (
	"errors"
	"slices"
	"testing"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
)

var format = Format{Name: "test", Magic: "shimtest", Version: 2}

func store(t *testing.T, value any) []byte {
	t.Helper()
	blobs := blobtest.NewMemory()
	payload, err := Encode(value)
	if err != nil {
		t.Fatal(err)
	}
	ref, err := format.Write(blobs.Create(t.Context(), "owner"), payload)
	if err != nil {
		t.Fatal(err)
	}
	stored, err := blob.Read(t.Context(), blobs, ref)
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestOpenTellsANewerFormatFromDamage(t *testing.T) {
	stored := string(store(t, "content"))
	compressed := stored[len("shimtest\x02"):]
	for _, c := range []struct {
		name   string
		stored string
		want   error
	}{
		{"intact", "shimtest\x02" + compressed, nil},
		{"newer", "shimtest\x03 with a payload of any kind", blob.ErrUnreachable},
		{"version 1", "shimtest\x01" + compressed, blob.ErrDamaged},
		{"another magic", "shimpack\x02" + compressed, blob.ErrDamaged},
		{"no version", "shimtest", blob.ErrDamaged},
		{"cut short", stored[:len(stored)-1], blob.ErrDamaged},
	} {
		if _, err := format.Open([]byte(c.stored)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		}
	}
}

func TestAListMayBeLongerThanTheLibrarysDefaultLimit(t *testing.T) {
	want := make([]bool, 131_072+1)
	payload, err := format.Open(store(t, want))
	if err != nil {
		t.Fatal(err)
	}
	var got []bool
	if err := payload.Decode(&got); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d elements, %v; want %d", len(got), err, len(want))
	}
}
