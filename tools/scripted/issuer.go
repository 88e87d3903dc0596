package scripted

import (
	"sync/atomic"
	"time"
)

// Issuer is the state of a cloud's services that issue short-lived credentials. The zero value issues them for an hour.
type Issuer struct {
	// Down makes the services fail as in an outage, and Revoked makes them refuse every identity.
	Down, Revoked atomic.Bool
	// Brief makes credentials expire after a minute, which is so soon that a client renews them for each request.
	Brief atomic.Bool
	// Issued counts the credentials so far.
	Issued atomic.Int64
}

func (i *Issuer) accepts(identityToken string) bool {
	return identityToken == IdentityToken && !i.Revoked.Load()
}

// issue returns when new credentials expire.
func (i *Issuer) issue() time.Time {
	i.Issued.Add(1)
	if i.Brief.Load() {
		return time.Now().UTC().Add(time.Minute)
	}
	return time.Now().UTC().Add(time.Hour)
}
