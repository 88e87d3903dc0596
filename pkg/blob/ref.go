package blob

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Ref refers to a stored blob. Two references to the same blob are equal.
//
// Its JSON is an object with "owner", "size" and "sha256". All other members say where the bytes lie,
// and belong to the store that made the reference. They survive decoding and encoding, whichever store or release wrote them.
type Ref struct {
	// Size is the blob's length in bytes.
	Size int64

	owner  string
	sha256 string
	// location is the other members as JSON, sorted by name and without the braces. A string keeps Ref comparable.
	location string
}

// NewRef is for a Store, to describe a blob that it has finished.
// The location is any value that encodes as a JSON object. The store gets it back from Locate.
func NewRef(owner string, size int64, sha256 []byte, location any) (*Ref, error) {
	encoded, err := json.Marshal(location)
	if err != nil {
		return nil, fmt.Errorf("encode a blob's location: %w", err)
	}
	ref := &Ref{}
	if err := ref.UnmarshalJSON(encoded); err != nil {
		return nil, err
	}
	ref.Size = size
	ref.owner = owner
	ref.sha256 = hex.EncodeToString(sha256)
	return ref, nil
}

// Locate is for a Store. It decodes the location that was given to NewRef, and returns the blob's owner.
func Locate(ref *Ref, location any) (owner string, err error) {
	if err := json.Unmarshal([]byte("{"+ref.location+"}"), location); err != nil {
		return "", fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return ref.owner, nil
}

// Equal reports whether both refer to the same blob.
func (r Ref) Equal(other Ref) bool { return r == other }

// MarshalJSON implements json.Marshaler. The members are in the order that the first release wrote.
func (r Ref) MarshalJSON() ([]byte, error) {
	var members []string
	if r.owner != "" {
		members = append(members, `"owner":`+quote(r.owner))
	}
	if r.location != "" {
		members = append(members, r.location)
	}
	members = append(members, fmt.Sprintf(`"size":%d`, r.Size))
	if r.sha256 != "" {
		members = append(members, `"sha256":`+quote(r.sha256))
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // Every string can be encoded.
	return string(quoted)
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Ref) UnmarshalJSON(data []byte) error {
	ref, err := parseRef(data)
	if err != nil {
		return fmt.Errorf("read a blob reference: %w", err)
	}
	*r = ref
	return nil
}

func parseRef(data []byte) (Ref, error) {
	members := map[string]json.RawMessage{}
	if err := json.Unmarshal(data, &members); err != nil {
		return Ref{}, err
	}
	var ref Ref
	err := errors.Join(
		takeMember(members, "owner", &ref.owner),
		takeMember(members, "size", &ref.Size),
		takeMember(members, "sha256", &ref.sha256),
	)
	if err != nil {
		return Ref{}, err
	}
	if ref.Size < 0 {
		return Ref{}, errors.New("its size is negative")
	}
	if len(members) > 0 {
		object, err := json.Marshal(members)
		if err != nil {
			return Ref{}, err
		}
		ref.location = string(object[1 : len(object)-1])
	}
	return ref, nil
}

// takeMember decodes a member, if there is one of that name, and removes it.
func takeMember(members map[string]json.RawMessage, name string, into any) error {
	value, ok := members[name]
	if !ok {
		return nil
	}
	delete(members, name)
	return json.Unmarshal(value, into)
}

// MarshalBinary returns the JSON, so that a reference has one form also inside binary formats such as CBOR.
func (r Ref) MarshalBinary() ([]byte, error) { return r.MarshalJSON() }

// UnmarshalBinary reads what MarshalBinary wrote.
func (r *Ref) UnmarshalBinary(data []byte) error { return r.UnmarshalJSON(data) }
