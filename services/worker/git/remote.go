package git

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/egress"
)

// Remotes reaches repositories for one caller.
type Remotes struct {
	Settings *config.Settings
	Access   job.RepoAccess
	Guard    Guard
	Cache    *Cache
	// FetchesOnDemand says that an agent's git can fetch the old files that its history lacks. Only then may a large
	// repository be checked out before they have arrived.
	FetchesOnDemand bool

	// anonymous says that no credentials are used, even if the caller has the right to them.
	anonymous bool
}

// grant checks the caller's right to a repository.
func (r Remotes) grant(address string) (repo.Grant, error) {
	grant, err := repo.Decide(address, r.Settings.AllowedRepos, r.Access)
	grant.Credentials = grant.Credentials && !r.anonymous
	return grant, err
}

// forHead checks the caller's right to a head, and returns remotes that use credentials only if the head did. What was
// made without them may be given to callers who have no right to them.
func (r Remotes) forHead(head Head) (Remotes, error) {
	grant, err := r.grant(head.Address)
	if err == nil && head.Credentials && !grant.Credentials {
		err = job.Errorf(job.WorkspaceError, "%s is not among your repositories: have it added to your `repos`", head.Address)
	}
	r.anonymous = !head.Credentials
	return r, err
}

func sourceAt(address, name string) job.Source { return job.Source{Repo: address, Ref: name} }

// connection reaches one repository and no other, until it is closed.
type connection struct {
	git gitcmd.Runner
	// lfs is for git-lfs, which the repository may send on to other hosts.
	lfs gitcmd.Runner
	// sshOptions are those with which git starts ssh.
	sshOptions []string
	close      func()
}

// withConnection checks the caller's right to a repository, and sets git up to reach it as origin.
func (r Remotes) withConnection(ctx context.Context, address string, use func(connection) error) error {
	c, err := r.connect(ctx, address)
	if c.close != nil {
		defer c.close()
	}
	if err != nil {
		return err
	}
	return use(c)
}

func (r Remotes) connect(ctx context.Context, address string) (connection, error) {
	grant, err := r.grant(address)
	if err != nil {
		return connection{}, err
	}
	parsed, _ := repo.Parse(address) // The grant has checked it.
	host := agent.Host{Env: r.Settings.Env}
	git := gitcmd.New(r.Settings).
		WithEnv(host.Pick("SSL_CERT_*", "GIT_SSL_CA*", "CURL_CA_BUNDLE")).
		WithEnv(map[string]string{"GIT_ALLOW_PROTOCOL": parsed.Scheme}).
		Set("remote.origin.url", address).
		// A redirect would take the credentials, or a request from inside, to a place that nobody has checked.
		Set("http.followRedirects", "false").
		Set("http.lowSpeedLimit", "1").
		Set("http.lowSpeedTime", "120")
	if grant.OnlyPublic {
		proxy, closeProxy, err := r.publicProxy(ctx, parsed)
		git = git.Set("http.proxy", proxy)
		return connection{git: git, lfs: onlyHTTPS(git), close: closeProxy}, err
	}
	git = git.WithEnv(host.Pick(egress.ProxyVariables()...))
	if !grant.Credentials {
		return connection{git: git, lfs: git}, nil
	}
	// A credential helper and ssh look for the operator's own files and agent.
	git = git.WithEnv(host.Pick("HOME", "USERPROFILE", "XDG_*", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"))
	if parsed.Scheme == "ssh" {
		return r.connectWithKey(git)
	}
	user, password, err := r.token(ctx, address)
	if err != nil {
		return connection{}, err
	}
	forGit, forLFS := withToken(git.Set("credential."+parsed.Origin()+".helper", r.Settings.GitHelper), parsed, user, password)
	return connection{git: forGit, lfs: forLFS}, nil
}

// publicProxy returns the proxy through which git reaches a repository that has to be public.
func (r Remotes) publicProxy(ctx context.Context, address repo.Address) (proxyURL string, closeProxy func(), err error) {
	target := &url.URL{Scheme: "https", Host: address.Host}
	operators, err := r.operatorsProxy(ctx, target)
	if err != nil {
		return "", nil, err
	}
	if operators == nil {
		return r.Guard.open(ctx, target.Hostname())
	}
	return operators.String(), nil, nil
}

// operatorsProxy returns the operator's proxy for a host that has to be public, or nil if there is none.
func (r Remotes) operatorsProxy(ctx context.Context, target *url.URL) (*url.URL, error) {
	proxy, _ := egress.ProxyFunc(r.Settings.Env)(target) // One that cannot be read counts as none.
	if proxy == nil {
		return nil, nil
	}
	// That proxy makes the connection, and may be the only one that can look the name up.
	if _, err := r.Guard.check(ctx, target.Hostname()); errors.Is(err, errNotPublic) {
		return nil, err
	}
	return proxy, nil
}

// withToken adds the operator's token, for the repository's own host alone. git sends it unasked, which saves a
// request. git-lfs gets it only when it asks, since a server may give it another header of that name to send.
func withToken(git gitcmd.Runner, address repo.Address, user, password string) (forGit, forLFS gitcmd.Runner) {
	if password == "" || !strings.HasPrefix(address.Scheme, "http") {
		return git, git
	}
	header := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
	helper := "credential." + address.Origin() + ".helper"
	forLFS = git.
		WithEnv(map[string]string{"SHIM_LOGIN": "username=" + user + "\npassword=" + password}).
		Set(helper, ""). // empties the list of helpers
		Set(helper, `!printf '%s\n' "$SHIM_LOGIN"; :`)
	return git.Set("http."+address.Origin()+".extraHeader", header), forLFS
}

// token returns SHIM_GIT_TOKEN as a login, or else a token of the operator's GitHub App. The password is empty if there is neither.
func (r Remotes) token(ctx context.Context, address string) (user, password string, err error) {
	if user, password, hasUser := strings.Cut(r.Settings.GitToken, ":"); hasUser {
		return user, password, nil
	}
	password = r.Settings.GitToken
	if password == "" && r.Settings.GitHubAppKey != "" {
		password, err = forge.AppToken(ctx, r.Settings, address, r.transport(false))
	}
	return "x-access-token", password, err
}

// connectWithKey adds the operator's ssh key and known hosts.
func (r Remotes) connectWithKey(git gitcmd.Runner) (connection, error) {
	s := r.Settings
	// ssh takes these only from files, so they go in a folder that agents cannot read.
	dir := filepath.Join(s.StateDir(), "ssh-"+job.NewToken())
	options := []string{"-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes"}
	err := os.MkdirAll(dir, 0o700)
	for option, content := range map[string]string{"IdentityFile": s.GitSSHKey, "UserKnownHostsFile": s.GitKnownHosts} {
		if content != "" {
			file := filepath.Join(dir, option)
			err = errors.Join(err, os.WriteFile(file, []byte(strings.ReplaceAll(content, "\r", "")+"\n"), 0o600))
			options = append(options, "-o", fmt.Sprintf("%s=%q", option, file))
		}
	}
	git = git.WithEnv(map[string]string{"GIT_SSH_COMMAND": "ssh " + shellescape.QuoteCommand(options)})
	return connection{git: git, lfs: git, sshOptions: options, close: func() { _ = os.RemoveAll(dir) }}, err
}
