package git

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/egress"
	"github.com/agentshim/agentshim/services/worker/git/uploadpack"
)

// maxRequestBytes bounds one request to upload-pack. It is enough to ask for a million objects.
const maxRequestBytes = 64 << 20

// UploadPack passes one request of git's smart HTTP on to a repository, whatever its address, if the caller has the right to it.
// Protocol is the Git-Protocol header, and a nil request asks for the advertisement. It can only read, and nothing reaches the cache.
func (r Remotes) UploadPack(ctx context.Context, address, protocol string, request io.Reader, response io.Writer) error {
	var body []byte
	if request != nil {
		var err error
		if body, err = io.ReadAll(io.LimitReader(request, maxRequestBytes+1)); err != nil {
			return err
		}
		if len(body) > maxRequestBytes {
			return fmt.Errorf("the request is larger than %d MiB", maxRequestBytes>>20)
		}
	}
	version := ""
	if slices.Contains(strings.Split(protocol, ":"), uploadpack.Version2) {
		version = uploadpack.Version2
	}
	return r.withServer(ctx, repo.WithoutUser(address), func(server uploadpack.Server) error {
		return server.Exchange(ctx, version, body, response)
	})
}

// withServer checks the caller's right to a repository, and calls use with its upload-pack.
func (r Remotes) withServer(ctx context.Context, address string, use func(uploadpack.Server) error) error {
	grant, err := r.grant(address)
	if err != nil {
		return err
	}
	parsed, _ := repo.Parse(address) // The grant has checked it.
	if parsed.Scheme == "ssh" {
		return r.withConnection(ctx, address, func(c connection) error { return use(overSSH(c, address)) })
	}
	target, err := url.Parse(address)
	if err != nil {
		return err
	}
	switch parsed.Scheme {
	case "git":
		return use(uploadpack.Daemon(target))
	case "file":
		return use(program(gitcmd.New(r.Settings), "git", "upload-pack", localPath(target)))
	}
	isGuarded := false
	if grant.OnlyPublic {
		proxy, err := r.operatorsProxy(ctx, target)
		if err != nil {
			return err
		}
		isGuarded = proxy == nil
	}
	server := uploadpack.HTTP{URL: address, Transport: r.transport(isGuarded)}
	if grant.Credentials {
		if server.User, server.Password, err = r.login(ctx, address); err != nil {
			return err
		}
	}
	return use(server)
}

// localPath returns the path of a file URL, in which a drive's letter follows a slash.
func localPath(address *url.URL) string {
	if withDrive := strings.TrimPrefix(address.Path, "/"); filepath.VolumeName(withDrive) != "" {
		return withDrive
	}
	return address.Path
}

func program(git gitcmd.Runner, name string, args ...string) uploadpack.Stream {
	return func(ctx context.Context, protocol string, input io.Reader, output io.Writer) error {
		return git.WithEnv(map[string]string{"GIT_PROTOCOL": protocol}).StreamProgram(ctx, name, input, output, args...)
	}
}

// overSSH does not pass on what ssh says, which may name the operator's files and so is not for an agent.
func overSSH(c connection, address string) uploadpack.Stream {
	connect := program(c.git, "ssh", slices.Concat(c.sshOptions, uploadpack.SSHArguments(address))...)
	return func(ctx context.Context, protocol string, input io.Reader, output io.Writer) error {
		err := connect(ctx, protocol, input, output)
		if failed, isFailure := errors.AsType[*gitcmd.Failure](err); isFailure {
			return fmt.Errorf("ssh could not reach the repository (%w)", failed.Unwrap())
		}
		return err
	}
}

// transport returns one that uses the proxy and the authorities that git would, and keeps its connections for the next task.
func (r Remotes) transport(isGuarded bool) *http.Transport {
	return r.Cache.transport(isGuarded, func() *http.Transport {
		env := maps.Clone(r.Settings.Env)
		for _, scheme := range []string{"http", "https"} { // This is the order in which git reads them.
			name := scheme + "_proxy"
			env[strings.ToUpper(name)] = cmp.Or(env[name], env[strings.ToUpper(name)], env["all_proxy"], env["ALL_PROXY"])
		}
		transport := egress.Transport(env)
		transport.TLSClientConfig.RootCAs = gitAuthorities(env)
		if isGuarded {
			transport.Proxy = nil
			transport.DialContext = r.Guard.dialPublic
		}
		return transport
	})
}

// login returns the operator's user and password for an http or https address, if there are any.
func (r Remotes) login(ctx context.Context, address string) (user, password string, err error) {
	user, password, err = r.token(ctx, address)
	if err != nil || password != "" || r.Settings.GitHelper == "" {
		return user, password, err
	}
	var filled string
	// Without a login, the server says if it needs one.
	_ = r.withoutMirror(ctx, address, func(s scratch) (err error) {
		filled, err = s.remote.RunWithInput(ctx, "url="+address+"\n", "credential", "fill")
		return err
	})
	for line := range strings.SplitSeq(filled, "\n") {
		key, value, _ := strings.Cut(line, "=")
		switch key {
		case "username":
			user = value
		case "password":
			password = value
		}
	}
	return user, password, nil
}

// gitAuthorities returns the system's certificate authorities, and those that git's variables add.
// If they add none it returns nil, which stands for the system's.
func gitAuthorities(env map[string]string) *x509.CertPool {
	var added []byte
	files := []string{env["GIT_SSL_CAINFO"], env["CURL_CA_BUNDLE"], env["SSL_CERT_FILE"]}
	inFolder, _ := os.ReadDir(env["GIT_SSL_CAPATH"])
	for _, file := range inFolder {
		files = append(files, filepath.Join(env["GIT_SSL_CAPATH"], file.Name()))
	}
	for _, file := range files {
		content, _ := os.ReadFile(file) // A handshake that needs the file fails, and says so.
		added = append(added, content...)
	}
	if len(added) == 0 {
		return nil
	}
	roots, _ := x509.SystemCertPool() // A system may have none.
	roots = cmp.Or(roots, x509.NewCertPool())
	roots.AppendCertsFromPEM(added)
	return roots
}
