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

// connect returns a runner that can reach one repository and no other, until done is called.
func (r Remotes) connect(ctx context.Context, address string) (_ runner, grant repo.Grant, done func(), err error) {
	if grant, err = repo.Decide(address, r.Settings.AllowedRepos, r.Access); err != nil {
		return runner{}, grant, nil, err
	}
	parsed, _ := repo.Parse(address) // Decide has checked it
	host := agent.Host{Env: r.Settings.Env}
	git := newRunner(r.Settings).with(host.Pick("SSL_CERT_*", "GIT_SSL_CA*", "CURL_CA_BUNDLE")).with(map[string]string{"GIT_ALLOW_PROTOCOL": parsed.Scheme},
		// A redirect would take the credentials, or a request from inside, to a place that nobody has checked.
		[2]string{"http.followRedirects", "false"}, [2]string{"http.lowSpeedLimit", "1"}, [2]string{"http.lowSpeedTime", "120"})
	proxies := host.Pick("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy")
	switch {
	case grant.OnlyPublic:
		git, done, err = r.guarded(ctx, git, &url.URL{Scheme: "https", Host: parsed.Host}, proxies)
	case grant.Credentials:
		git, done, err = r.signedIn(git.with(proxies), parsed.Scheme)
	default:
		git, done = git.with(proxies), func() {}
	}
	return git, grant, done, err
}

func (r Remotes) guarded(ctx context.Context, git runner, target *url.URL, proxies map[string]string) (runner, func(), error) {
	choose := httpproxy.Config{HTTPSProxy: cmp.Or(proxies["HTTPS_PROXY"], proxies["https_proxy"]), NoProxy: cmp.Or(proxies["NO_PROXY"], proxies["no_proxy"])}
	if proxy, _ := choose.ProxyFunc()(target); proxy != nil {
		// The operator's proxy makes the connection, and may be the only one that can look the name up.
		if _, err := r.Guard.check(ctx, target.Hostname()); errors.Is(err, errNotPublic) {
			return git, nil, err
		}
		return git.with(nil, [2]string{"http.proxy", proxy.String()}), func() {}, nil
	}
	proxy, closeProxy, err := r.Guard.open(ctx, target.Hostname(), cmp.Or(target.Port(), "443"))
	return git.with(nil, [2]string{"http.proxy", proxy}), closeProxy, err
}

func (r Remotes) signedIn(git runner, scheme string) (runner, func(), error) {
	s := r.Settings
	// A credential helper and ssh look for the operator's own files and agent.
	git = git.with(agent.Host{Env: s.Env}.Pick("HOME", "USERPROFILE", "XDG_*", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"), [2]string{"credential.helper", s.GitHelper})
	if login := s.GitToken; login != "" {
		if !strings.Contains(login, ":") {
			login = "x-access-token:" + login
		}
		git = git.with(nil, [2]string{"http.extraHeader", "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login))})
	}
	if scheme != "ssh" {
		return git, func() {}, nil
	}
	// ssh takes these only from files, so they go where agents are kept from.
	dir := filepath.Join(s.StateDir(), "ssh-"+job.NewToken())
	command, err := []string{"ssh", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes"}, os.MkdirAll(dir, 0o700)
	for option, content := range map[string]string{"IdentityFile": s.GitSSHKey, "UserKnownHostsFile": s.GitKnownHosts} {
		if file := filepath.Join(dir, option); content != "" {
			err = errors.Join(err, os.WriteFile(file, []byte(strings.ReplaceAll(content, "\r", "")+"\n"), 0o600))
			command = append(command, "-o", fmt.Sprintf("%s=%q", option, file))
		}
	}
	return git.with(map[string]string{"GIT_SSH_COMMAND": shellescape.QuoteCommand(command)}), func() { _ = os.RemoveAll(dir) }, err
}
