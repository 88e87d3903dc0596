package git

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/net/http/httpproxy"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/agent"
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

func (r Remotes) connect(ctx context.Context, address string) (c connection, err error) {
	if c.grant, err = repo.Decide(address, r.Settings.AllowedRepos, r.Access); err != nil {
		return c, err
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
	proxies := host.Pick("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy")
	switch {
	case c.grant.OnlyPublic:
		c.git, c.close, err = r.guarded(ctx, git, &url.URL{Scheme: "https", Host: parsed.Host}, proxies)
		c.lfs = onlyHTTPS(c.git)
	case c.grant.Credentials:
		git, c.close, err = r.signedIn(git.withEnv(proxies), parsed)
		c.git, c.lfs = r.withToken(git, parsed)
	default:
		c.git = git.withEnv(proxies)
		c.lfs = c.git
		c.close = func() {}
	}
	return c, err
}

func (r Remotes) guarded(ctx context.Context, git runner, target *url.URL, proxies map[string]string) (runner, func(), error) {
	choose := httpproxy.Config{HTTPSProxy: cmp.Or(proxies["HTTPS_PROXY"], proxies["https_proxy"]), NoProxy: cmp.Or(proxies["NO_PROXY"], proxies["no_proxy"])}
	if proxy, _ := choose.ProxyFunc()(target); proxy != nil {
		// The operator's proxy makes the connection, and may be the only one that can look the name up.
		if _, err := r.Guard.check(ctx, target.Hostname()); errors.Is(err, errNotPublic) {
			return git, nil, err
		}
		return git.set("http.proxy", proxy.String()), func() {}, nil
	}
	proxy, closeProxy, err := r.Guard.open(ctx, target.Hostname())
	return git.set("http.proxy", proxy), closeProxy, err
}

// withToken adds SHIM_GIT_TOKEN, for the repository's own host alone. git sends it unasked, which saves a
// request. git-lfs gets it only when it asks, since a server may give it another header of that name to send.
func (r Remotes) withToken(git runner, address repo.Address) (forGit, forLFS runner) {
	if r.Settings.GitToken == "" || !strings.HasPrefix(address.Scheme, "http") {
		return git, git
	}
	user, password, hasUser := strings.Cut(r.Settings.GitToken, ":")
	if !hasUser {
		user, password = "x-access-token", user
	}
	header := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
	helper := "credential." + address.Origin() + ".helper"
	forLFS = git.
		withEnv(map[string]string{"SHIM_LOGIN": "username=" + user + "\npassword=" + password}).
		set(helper, ""). // empties the list of helpers
		set(helper, `!printf '%s\n' "$SHIM_LOGIN"; :`)
	return git.set("http."+address.Origin()+".extraHeader", header), forLFS
}

func (r Remotes) signedIn(git runner, address repo.Address) (runner, func(), error) {
	s := r.Settings
	// A credential helper and ssh look for the operator's own files and agent.
	git = git.withEnv(agent.Host{Env: s.Env}.Pick("HOME", "USERPROFILE", "XDG_*", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"))
	if address.Scheme != "ssh" {
		return git.set("credential."+address.Origin()+".helper", s.GitHelper), func() {}, nil
	}
	// ssh takes these only from files, so they go where agents are kept from.
	dir := filepath.Join(s.StateDir(), "ssh-"+job.NewToken())
	command := []string{"ssh", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes"}
	err := os.MkdirAll(dir, 0o700)
	for option, content := range map[string]string{"IdentityFile": s.GitSSHKey, "UserKnownHostsFile": s.GitKnownHosts} {
		if file := filepath.Join(dir, option); content != "" {
			err = errors.Join(err, os.WriteFile(file, []byte(strings.ReplaceAll(content, "\r", "")+"\n"), 0o600))
			command = append(command, "-o", fmt.Sprintf("%s=%q", option, file))
		}
	}
	return git.withEnv(map[string]string{"GIT_SSH_COMMAND": shellescape.QuoteCommand(command)}), func() { _ = os.RemoveAll(dir) }, err
}
