package repo

import (
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// Grant says how a repository may be reached.
type Grant struct {
	// Credentials says that the operator's credentials are used.
	Credentials bool
	// OnlyPublic says that the host must have a public address.
	OnlyPublic bool
}

// Decide says how a caller with that access may reach a repository. The allowed prefixes are those of SHIM_ALLOWED_REPOS.
// Without any, every public https repository is allowed, and none gets credentials.
func Decide(address string, allowed []string, access job.RepoAccess) (Grant, error) {
	address = WithoutUser(address)
	parsed, err := Parse(address)
	if err != nil {
		return Grant{}, job.Errorf(job.WorkspaceError, "%v", err)
	}
	hasList := len(allowed) > 0
	isAllowed := Under(address, allowed) || (!hasList && parsed.Scheme == "https")
	if !isAllowed {
		return Grant{}, job.Errorf(job.WorkspaceError, "%s is not allowed: have it added to SHIM_ALLOWED_REPOS", address)
	}
	isCallers := access.All || Under(address, access.Prefixes)
	mayReadAnonymously := len(access.Prefixes) == 0 && strings.HasPrefix(parsed.Scheme, "http")
	if !isCallers && !mayReadAnonymously {
		return Grant{}, job.Errorf(job.WorkspaceError, "%s is not among your repositories: have it added to your `repos`", address)
	}
	return Grant{Credentials: hasList && isCallers, OnlyPublic: !hasList}, nil
}

// CheckBases fails unless a caller with that access could check out each of the bases now, as it was checked out then.
// A base that was fetched with credentials needs them again, since nothing shows that its repositories are public.
func CheckBases(mounts []job.Mount, allowed []string, access job.RepoAccess) error {
	for _, mount := range mounts {
		base := mount.Base
		for _, address := range slices.Concat([]string{base.Repo}, base.Submodules) {
			grant, err := Decide(address, allowed, access)
			if err != nil {
				return err
			}
			if base.Credentials && !grant.Credentials {
				return job.Errorf(job.WorkspaceError,
					"%s was fetched with the operator's credentials, which you no longer get for it: have it added to your `repos`",
					WithoutUser(address))
			}
		}
	}
	return nil
}
