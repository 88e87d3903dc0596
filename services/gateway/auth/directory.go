package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/service"
)

var (
	// ErrNoCallers means that every call would be refused.
	ErrNoCallers = errors.New(
		"there is no caller: set SHIM_TOKEN, or a token for one agent such as SHIM_CLAUDE_TOKEN, to a long random text")
	// ErrUnknown means that a token, a session or a ticket belongs to nobody.
	ErrUnknown = errors.New(`send a valid token in the header "Authorization: Bearer TOKEN"`)
	// ErrNoRights means that the identity provider knows a person, but the callers file gives them nothing.
	ErrNoRights = errors.New("you are signed in, but in no group of the callers file: ask the operator to add one of yours")

	errGroupsOmitted = errors.New("you are signed in, but are in too many groups for your token to list them: tell the operator")
)

// Directory finds callers. It is safe for concurrent use.
type Directory struct {
	settings *config.Settings
	// provider is nil without OIDC.
	provider *provider
	refusals refusalLog

	mu      sync.Mutex
	callers *callerSet
	// file describes the callers file as it was when it was last read. It is nil if the file was missing.
	file os.FileInfo
}

// Open fails if the settings name no caller, or if the callers file is invalid.
func Open(settings *config.Settings) (*Directory, error) {
	file, _ := os.Stat(settings.CallersFile) // loadCallers reports a missing file
	callers, err := loadCallers(settings)
	switch {
	case err != nil:
		return nil, err
	case len(callers.byToken)+len(callers.groups) == 0:
		return nil, ErrNoCallers
	case settings.OIDCIssuer != "" && settings.CallersFile == "":
		return nil, errors.New("SHIM_OIDC_ISSUER needs SHIM_CALLERS_FILE, whose `group` entries say what people may do")
	}
	directory := &Directory{settings: settings, callers: callers, file: file}
	if settings.OIDCIssuer != "" {
		directory.provider = &provider{settings: settings}
	}
	return directory, nil
}

// AuditRefusals has record called for each refusal that gets a line in the log. Call it before the first request is served.
func (d *Directory) AuditRefusals(record func(context.Context, audit.RefusedToken)) {
	d.refusals.toAudit = record
}

// current returns the callers as they are now. It looks at the file on each call, so a revoked token is refused at once.
func (d *Directory) current() *callerSet {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.settings.CallersFile == "" {
		return d.callers
	}
	file, _ := os.Stat(d.settings.CallersFile) // loadCallers reports a missing file
	if isUnchanged(d.file, file) {
		return d.callers
	}
	d.file = file
	loaded, err := loadCallers(d.settings)
	if err != nil {
		slog.Error("the last good list of callers stays in use", "error", err)
		return d.callers
	}
	d.callers = loaded
	return loaded
}

// isUnchanged compares two looks at a file. Nil stands for a missing file.
func isUnchanged(before, now os.FileInfo) bool {
	if before == nil || now == nil {
		return before == nil && now == nil
	}
	return os.SameFile(before, now) && before.ModTime().Equal(now.ModTime()) && before.Size() == now.Size()
}

// Identity is who a token has shown its holder to be. It holds no secret and no rights, so a session can store it.
type Identity struct {
	// Digest is set for one of our own tokens, and the other fields for a token of the provider.
	Digest  []byte    `json:"digest,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Name    string    `json:"name,omitempty"`
	Groups  []string  `json:"groups,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// GroupsOmitted means that the person has groups which the token does not list.
	GroupsOmitted bool `json:"groupsOmitted,omitempty"`
}

// Identify verifies a token of the provider. Any other token is only hashed, and Find says whether it is known.
func (d *Directory) Identify(r *http.Request, token string) (Identity, error) {
	if token == "" {
		return Identity{}, ErrUnknown // This is how every sign-in begins, so it is not logged.
	}
	looksLikeJWT := strings.Count(token, ".") == 2
	if d.provider != nil && looksLikeJWT && d.current().byToken[digestOf(token)] == nil {
		who, err := d.provider.verify(r.Context(), token)
		d.refusals.record(r, Identity{}, err)
		return who, err
	}
	return identityOfToken(token), nil
}

func identityOfToken(token string) Identity {
	hash := digestOf(token)
	return Identity{Digest: hash[:]}
}

// Admit is Find for the sender of a request. It logs a refusal.
func (d *Directory) Admit(r *http.Request, who Identity) (*service.Caller, error) {
	caller, err := d.Find(who)
	d.refusals.record(r, who, err)
	return caller, err
}

// Find returns an identity's rights as they are now. The caller must not change the result.
func (d *Directory) Find(who Identity) (*service.Caller, error) {
	callers := d.current()
	if len(who.Digest) == sha256.Size {
		if caller := callers.byToken[digest(who.Digest)]; caller != nil {
			return caller, nil
		}
	}
	if who.Subject == "" || d.provider == nil {
		return nil, refuseUnknownToken(d.settings)
	}
	if time.Now().After(who.Expires) {
		return nil, refuseExpiredSession(who)
	}
	for _, group := range callers.groups {
		if group.name == everyone || slices.Contains(who.Groups, group.name) {
			return group.member(who.Subject, who.Name), nil
		}
		if who.GroupsOmitted {
			// The person may be in this group, and a later entry may give more than it does.
			return nil, refuseOmittedGroups(who)
		}
	}
	return nil, refuseNoRights(d.settings, who)
}

// FindByID is a service.CallerFinder. Only a person's token could say that they have left a group, so that goes unnoticed.
func (d *Directory) FindByID(id, name, group string) *service.Caller {
	callers := d.current()
	for _, each := range callers.groups {
		if each.name == group && d.provider != nil {
			return each.member(id, name)
		}
	}
	for _, caller := range callers.byToken {
		if caller.ID == id {
			return caller
		}
	}
	return nil
}
