package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
)

var (
	// ErrNoCallers means that every call would be refused.
	ErrNoCallers = errors.New("there is no caller: set SHIM_TOKEN, or a token for one agent such as SHIM_CLAUDE_TOKEN, to a long random text")
	// ErrUnknown means that a token is nobody's.
	ErrUnknown = errors.New(`send a valid token in the header "Authorization: Bearer TOKEN"`)
	// ErrNoRights means that a person is known, and has been given nothing.
	ErrNoRights = errors.New("you are signed in, but in no group of the callers file: ask the operator to add one of yours")
)

// Directory finds callers. It is safe for concurrent use.
type Directory struct {
	// Provider is nil without OIDC.
	Provider *Provider
	settings *config.Settings

	mu     sync.Mutex
	roster *roster
	// file is the callers file as it was when it was last read.
	file os.FileInfo
}

// Open fails if the settings name no caller, or the callers file is bad.
func Open(settings *config.Settings) (*Directory, error) {
	d := &Directory{settings: settings}
	d.file, _ = os.Stat(settings.CallersFile) // loadRoster says if it is missing
	var err error
	switch d.roster, err = loadRoster(settings); {
	case err != nil:
		return nil, err
	case len(d.roster.byToken)+len(d.roster.groups) == 0:
		return nil, ErrNoCallers
	case settings.OIDCIssuer != "" && settings.CallersFile == "":
		return nil, errors.New("SHIM_OIDC_ISSUER needs SHIM_CALLERS_FILE, whose `group` entries say what people may do")
	case settings.OIDCIssuer != "":
		d.Provider = &Provider{settings: settings}
	}
	return d, nil
}

// current looks at the file on each call, so that a revoked token is refused from the next one on.
func (d *Directory) current() *roster {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.settings.CallersFile == "" {
		return d.roster
	}
	now, _ := os.Stat(d.settings.CallersFile)
	if now == nil && d.file == nil || now != nil && d.file != nil && os.SameFile(now, d.file) && now.ModTime().Equal(d.file.ModTime()) && now.Size() == d.file.Size() {
		return d.roster
	}
	d.file = now
	if loaded, err := loadRoster(d.settings); err != nil {
		slog.Error("the last good list of callers stays in use", "error", err)
	} else {
		d.roster = loaded
	}
	return d.roster
}

// Identity is what a token has shown. It holds no secret, so it can be stored.
type Identity struct {
	// Digest is set for one of our own tokens, and the rest for a provider's.
	Digest  []byte    `json:"digest,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Name    string    `json:"name,omitempty"`
	Groups  []string  `json:"groups,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

// Identify checks a provider's token. For any other, it is Find that says whether it is known.
func (d *Directory) Identify(ctx context.Context, token string) (Identity, error) {
	digest := sha256.Sum256([]byte(token))
	if d.Provider != nil && strings.Count(token, ".") == 2 && d.current().byToken[digest] == nil {
		return d.Provider.verify(ctx, token)
	}
	return Identity{Digest: digest[:]}, nil
}

// Find returns an identity's rights as they are now.
func (d *Directory) Find(who Identity) (*Caller, error) {
	roster := d.current()
	if len(who.Digest) == sha256.Size && roster.byToken[Digest(who.Digest)] != nil {
		return roster.byToken[Digest(who.Digest)], nil
	}
	if who.Subject == "" || d.Provider == nil || time.Now().After(who.Expires) {
		return nil, ErrUnknown
	}
	for _, g := range roster.groups {
		if g.name == "*" || slices.Contains(who.Groups, g.name) {
			g.rights.Name = who.Name
			g.rights.ID = who.Subject
			return &g.rights, nil
		}
	}
	return nil, ErrNoRights
}
