package blob

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	fastjson "github.com/segmentio/encoding/json"
)

// Ref refers to a stored blob.
//
// Its JSON is an object with "owner", "size" and "sha256". All other members say where the bytes lie,
// and belong to the store that made the reference. They survive decoding and encoding, whichever store or release wrote them.
type Ref struct {
	// Size is the blob's length in bytes.
	Size int64

	owner  string
	sha256 string
	// encoded is the whole JSON. Records are rewritten far more often than their blobs are read, so it is kept as it came.
	encoded string
}

// NewRef is for a Store, to describe a blob that it has finished.
// The location is any value that encodes as a JSON object. The store gets it back from Locate.
func NewRef(owner string, size int64, sha256 []byte, location any) (*Ref, error) {
	object, err := json.Marshal(location)
	if err != nil {
		return nil, fmt.Errorf("encode a blob's location: %w", err)
	}
	members, isObject := bytes.CutPrefix(object, []byte("{"))
	if !isObject {
		return nil, errors.New("a blob's location must encode as an object")
	}
	members = bytes.TrimSuffix(members, []byte("}"))
	if len(members) > 0 {
		members = append(members, ',')
	}
	quotedOwner, _ := json.Marshal(owner) // Every string can be encoded.
	ref := &Ref{Size: size, owner: owner, sha256: hex.EncodeToString(sha256)}
	// The members are in the order in which the first release writes them back.
	ref.encoded = fmt.Sprintf(`{"owner":%s,%s"size":%d,"sha256":"%s"}`, quotedOwner, members, size, ref.sha256)
	return ref, nil
}

// Locate is for a Store. It decodes the location that was given to NewRef, and returns the blob's owner.
func Locate(ref *Ref, location any) (owner string, err error) {
	if err := json.Unmarshal([]byte(ref.encoded), location); err != nil {
		return "", fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return ref.owner, nil
}

// Owner returns the name of the blob's owner.
func (r Ref) Owner() string { return r.owner }

// Equal reports whether two references are written alike.
func (r Ref) Equal(other Ref) bool { return r == other }

// MarshalJSON implements json.Marshaler.
func (r Ref) MarshalJSON() ([]byte, error) {
	if r.encoded == "" { // No store has made it, so it refers to nothing.
		return fmt.Appendf(nil, `{"size":%d}`, r.Size), nil
	}
	return []byte(r.encoded), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Ref) UnmarshalJSON(data []byte) error {
	var common struct {
		Owner  string `json:"owner"`
		Size   int64  `json:"size"`
		SHA256 string `json:"sha256"`
	}
	if err := fastjson.Unmarshal(data, &common); err != nil {
		return fmt.Errorf("read a blob reference: %w", err)
	}
	if common.Size < 0 {
		return errors.New("read a blob reference: its size is negative")
	}
	*r = Ref{Size: common.Size, owner: common.Owner, sha256: common.SHA256, encoded: string(data)}
	return nil
}

// MarshalBinary returns the JSON, so that a reference has one form also inside binary formats such as CBOR.
func (r Ref) MarshalBinary() ([]byte, error) { return r.MarshalJSON() }

// UnmarshalBinary reads what MarshalBinary wrote.
func (r *Ref) UnmarshalBinary(data []byte) error { return r.UnmarshalJSON(data) }
