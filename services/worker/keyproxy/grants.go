package keyproxy

import (
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
)

// grant is what a stand-in stands for.
type grant struct {
	client *Client
	key    string
}

// grants holds the stand-ins that work now. They are looked up by their hashes, so that the time
// which a lookup takes says nothing about them.
type grants struct{ byHash sync.Map }

func (g *grants) add(standIn string, granted grant) {
	g.byHash.Store(sha256.Sum256([]byte(standIn)), granted)
}

func (g *grants) remove(standIn string) { g.byHash.Delete(sha256.Sum256([]byte(standIn))) }

// swapKeys puts the real keys in place of the header's working stand-ins. It returns the client
// that they belong to, or nil if there are none.
func (g *grants) swapKeys(header http.Header) *Client {
	var client *Client
	replaceTokens(header, func(standIn string) (string, bool) {
		found, ok := g.byHash.Load(sha256.Sum256([]byte(standIn)))
		if !ok {
			return "", false
		}
		granted := found.(grant)
		client = granted.client
		return granted.key, true
	})
	return client
}

// replaceTokens looks in each header in which a vendor takes its key, and replaces the tokens that keyFor knows.
func replaceTokens(header http.Header, keyFor func(standIn string) (string, bool)) {
	for _, name := range []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key"} {
		value := header.Get(name)
		standIn := strings.TrimPrefix(value, "Bearer ")
		if key, ok := keyFor(standIn); ok {
			scheme := strings.TrimSuffix(value, standIn)
			header.Set(name, scheme+key)
		}
	}
}
