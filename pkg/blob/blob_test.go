package blob_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
)

const releasedRef = `{"owner":"o-files","chunks":[7,18446744073709551615],"size":600000,"sha256":"ab12"}`

func parse(t *testing.T, text string) *blob.Ref {
	t.Helper()
	ref := &blob.Ref{}
	if err := json.Unmarshal([]byte(text), ref); err != nil {
		t.Fatalf("decoding %s: %v", text, err)
	}
	return ref
}

func TestMemoryStore(t *testing.T) {
	blobtest.Run(t, blobtest.NewMemory(), 1000)
}

func TestARefKeepsItsJSON(t *testing.T) {
	for name, text := range map[string]string{
		"first release":            releasedRef,
		"first release, no chunks": `{"owner":"o","chunks":null,"size":0,"sha256":"e3b0"}`,
		"newer release":            `{"owner":"o","chunks":[1],"key":{"z":1.50,"a":[null]},"size":3,"sha256":"ab12"}`,
		"another store":            `{"bucket":"b","object":"x/y","size":3}`,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := json.Marshal(parse(t, text))
			if err != nil || string(got) != text {
				t.Errorf("got %s, %v; want %s", got, err, text)
			}
		})
	}
}

func TestRefsToOtherBytesDiffer(t *testing.T) {
	ref := parse(t, releasedRef)
	if same := parse(t, releasedRef); !reflect.DeepEqual(ref, same) || !cmp.Equal(ref, same) || ref.Size != 600000 {
		t.Errorf("%v and %v differ", ref, same)
	}
	elsewhere := parse(t, `{"owner":"o-files","chunks":[8,9],"size":600000,"sha256":"ab12"}`)
	if reflect.DeepEqual(ref, elsewhere) || cmp.Equal(ref, elsewhere) {
		t.Errorf("%v and %v are equal", ref, elsewhere)
	}
}

func TestAMalformedRefIsRefused(t *testing.T) {
	for _, text := range []string{`[]`, `"ref"`, `{"size":-1}`, `{"size":"1"}`, `{"owner":1}`} {
		if err := json.Unmarshal([]byte(text), &blob.Ref{}); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestReadDoesNotTrustTheSize(t *testing.T) {
	ref := parse(t, `{"size":9000000000000000000}`)
	if _, err := blob.Read(t.Context(), blobtest.NewMemory(), ref); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("got %v, want ErrDamaged", err)
	}
}

func FuzzRef(f *testing.F) {
	f.Add([]byte(releasedRef))
	f.Add([]byte(`{"a":"<\u2028>","a":{"b": 1e3},"owner":"\ud800","Size":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var ref, again blob.Ref
		if ref.UnmarshalBinary(data) != nil {
			return
		}
		encoded, err := json.Marshal(ref)
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(encoded, &again); err != nil {
			t.Fatal(err)
		}
		if twice, err := json.Marshal(again); err != nil || string(twice) != string(encoded) || again.Size != ref.Size {
			t.Errorf("%v came back as %v, %v", ref, again, err)
		}
	})
}
