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

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/pkg/config"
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
	Cache    Cache
}

// connection reaches one repository and no other, until it is closed.
type connection struct {
	git runner
	// lfs is for git-lfs, which the repository may send on to other hosts.
	lfs   runner
	grant repo.Grant
	close func()
}

// connect checks the caller's right to a repository, and sets git up to reach it.
func (r Remotes) connect(ctx context.Context, address string) (connection, error) {
	grant, err := repo.Decide(address, r.Settings.AllowedRepos, r.Access)
	if err != nil {
		return connection{}, err
	}
	parsed, _ := repo.Parse(address) // Decide has checked it
	host := agent.Host{Env: r.Settings.Env}
	git := newRunner(r.Settings).
		withEnv(host.Pick("SSL_CERT_*", "GIT_SSL_CA*", "CURL_CA_BUNDLE")).
		withEnv(map[string]string{"GIT_ALLOW_PROTOCOL": parsed.Scheme}).
		// A redirect would take the credentials, or a request from inside, to a place that nobody has checked.
		set("http.followRedirects", "false").
		set("http.lowSpeedLimit", "1").
		set("http.lowSpeedTime", "120")
	if grant.OnlyPublic {
		proxy, closeProxy, err := r.publicProxy(ctx, parsed)
		git = git.set("http.proxy", proxy)
		return connection{git: git, lfs: onlyHTTPS(git), grant: grant, close: closeProxy}, err
	}
	git = git.withEnv(host.Pick(egress.ProxyVariables()...))
	if !grant.Credentials {
		return connection{git: git, lfs: git, grant: grant, close: func() {}}, nil
	}
	git, removeKeys, err := r.withCredentials(git, parsed)
	forGit, forLFS := r.withToken(git, parsed)
	return connection{git: forGit, lfs: forLFS, grant: grant, close: removeKeys}, err
}

// publicProxy returns the proxy through which git reaches a repository that has to be public.
func (r Remotes) publicProxy(ctx context.Context, address repo.Address) (proxyURL string, closeProxy func(), err error) {
	target := &url.URL{Scheme: "https", Host: address.Host}
	operators, _ := egress.ProxyFunc(r.Settings.Env)(target)
	if operators == nil {
		return r.Guard.open(ctx, target.Hostname())
	}
	// The operator's proxy makes the connection, and may be the only one that can look the name up.
	if _, err := r.Guard.check(ctx, target.Hostname()); errors.Is(err, errNotPublic) {
		return "", nil, err
	}
	return operators.String(), func() {}, nil
}

// withToken adds SHIM_GIT_TOKEN, for the repository's own host alone. git sends it unasked, which saves a
// request. git-lfs gets it only when it asks, since a server may give it another header of that name to send.
func (r Remotes) withToken(git runner, address repo.Address) (forGit, forLFS runner) {
	if r.Settings.GitToken == "" || !strings.HasPrefix(address.Scheme, "http") {
		return git, git
	}
	user, password, hasUser := strings.Cut(r.Settings.GitToken, ":")
	if !hasUser {
		password = r.Settings.GitToken
		user = "x-access-token"
	}
	header := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
	helper := "credential." + address.Origin() + ".helper"
	forLFS = git.
		withEnv(map[string]string{"SHIM_LOGIN": "username=" + user + "\npassword=" + password}).
		set(helper, ""). // empties the list of helpers
		set(helper, `!printf '%s\n' "$SHIM_LOGIN"; :`)
	return git.set("http."+address.Origin()+".extraHeader", header), forLFS
}

// withCredentials adds the operator's credential helper or ssh key. Call removeKeys when git is done.
func (r Remotes) withCredentials(git runner, address repo.Address) (_ runner, removeKeys func(), err error) {
	s := r.Settings
	// A credential helper and ssh look for the operator's own files and agent.
	git = git.withEnv(agent.Host{Env: s.Env}.Pick("HOME", "USERPROFILE", "XDG_*", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"))
	if address.Scheme != "ssh" {
		return git.set("credential."+address.Origin()+".helper", s.GitHelper), func() {}, nil
	}
	// ssh takes these only from files, so they go in a folder that agents cannot read.
	dir := filepath.Join(s.StateDir(), "ssh-"+job.NewToken())
	command := []string{"ssh", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes"}
	err = os.MkdirAll(dir, 0o700)
	for option, content := range map[string]string{"IdentityFile": s.GitSSHKey, "UserKnownHostsFile": s.GitKnownHosts} {
		if content != "" {
			file := filepath.Join(dir, option)
			err = errors.Join(err, os.WriteFile(file, []byte(strings.ReplaceAll(content, "\r", "")+"\n"), 0o600))
			command = append(command, "-o", fmt.Sprintf("%s=%q", option, file))
		}
	}
	git = git.withEnv(map[string]string{"GIT_SSH_COMMAND": shellescape.QuoteCommand(command)})
	return git, func() { _ = os.RemoveAll(dir) }, err
}
