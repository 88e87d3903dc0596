package gitproxy

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/internal/testenv"
)

// address has characters that mean something to a shell, to a glob and to git's config. Nothing ever connects to it.
const address = `git@example.invalid:team/a[p]p's "$x".git`

// localRemotes answers for any address from one repository on this disk, unless it has another function to call.
type localRemotes struct {
	dir     string
	instead func(ctx context.Context, request io.Reader, response io.Writer) error
}

func (r *localRemotes) UploadPack(ctx context.Context, _, protocol string, request io.Reader, response io.Writer) error {
	if r.instead != nil {
		return r.instead(ctx, request, response)
	}
	cmd := exec.CommandContext(ctx, "git", "-c", "uploadpack.allowFilter=true", "upload-pack", "--stateless-rpc", r.dir)
	if request == nil {
		cmd.Args = append(cmd.Args, "--advertise-refs")
		if _, err := io.WriteString(response, "001e# service=git-upload-pack\n0000"); err != nil {
			return err
		}
	}
	cmd.Env = []string{"GIT_PROTOCOL=" + protocol, "PATH=" + os.Getenv("PATH")}
	cmd.Stdin = request
	cmd.Stdout = response
	return cmd.Run()
}

func (*localRemotes) FetchLFSObject(context.Context, string, string, int64, io.Writer) error {
	return errors.New("no such object")
}

// fixture is an agent's clone, in a turn that may fetch from its origin.
type fixture struct {
	t       *testing.T
	proxy   *Proxy
	remotes *localRemotes
	revoke  func()
	clone   string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	temp := filepath.Join(testenv.Dir(t), `it's a "folder"`)
	testenv.Must(t, os.Mkdir(temp, 0o700))
	f := &fixture{t: t, proxy: New(temp), remotes: &localRemotes{dir: testenv.Dir(t)}, clone: testenv.Dir(t)}
	t.Cleanup(f.proxy.Close)
	testenv.Commit(t, f.remotes.dir, map[string]string{"a": "first"})
	testenv.Git(t, f.clone, "clone", "-q", f.remotes.dir, ".")
	testenv.Git(t, f.clone, "remote", "set-url", "origin", address)
	f.allow()
	return f
}

func (f *fixture) allow() {
	revoke, err := f.proxy.Allow(f.t.Context(), Grant{Addresses: []string{address}, Remotes: f.remotes, MaxBytes: 1 << 20})
	testenv.Must(f.t, err)
	f.revoke = revoke
}

// answerWith begins another turn, in which a function stands in for the repository.
func (f *fixture) answerWith(instead func(ctx context.Context, request io.Reader, response io.Writer) error) {
	f.revoke()
	f.remotes.instead = instead
	f.allow()
}

// shell runs a script as an agent's command would, and returns all that it printed. Only the proxy can be reached.
func (f *fixture) shell(script string) (string, error) {
	parameters := Parameters("'user.name=agent' 'user.email=agent@example.com'", f.proxy.tempDir)
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.clone
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_SSH_COMMAND=false", "PATH=" + os.Getenv("PATH"), Variable + "=" + parameters}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (f *fixture) want(script string, succeeds bool, text string) string {
	f.t.Helper()
	output, err := f.shell(script)
	if (err == nil) != succeeds || !strings.Contains(output, text) {
		f.t.Errorf("%s gave %v, and printed this, where %q was wanted:\n%s", script, err, text, output)
	}
	return output
}

// post sends a request for a pack, as a command of the agent's could.
func (f *fixture) post(path, token string, body io.Reader, header ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, f.proxy.url+path, body)
	testenv.Must(f.t, err)
	request.Close = true
	request.Header.Set(tokenHeader, token)
	if len(header) == 2 {
		request.Header.Set(header[0], header[1])
	}
	return http.DefaultClient.Do(request)
}

func TestGitFetchesInEitherProtocolAndShowsOnlyTheRealAddress(t *testing.T) {
	f := newFixture(t)
	for _, version := range []string{"0", "2"} {
		testenv.Commit(t, f.remotes.dir, map[string]string{"a": "version " + version})
		script := "git commit -q --allow-empty -m mine; git -c protocol.version=" + version + " pull -q --no-rebase --no-edit; cat a; " +
			"git remote -v; git log; cat .git/config .git/FETCH_HEAD .git/logs/HEAD"
		output := f.want(script, true, "version "+version+"origin\t"+address+" (fetch)")
		if strings.Contains(output, "127.0.0.1") || strings.Contains(output, f.proxy.token) {
			t.Errorf("the proxy shows:\n%s", output)
		}
	}
}

func TestAPartialCloneFetchesAnOldFileOnDemand(t *testing.T) {
	f := newFixture(t)
	testenv.Commit(t, f.remotes.dir, map[string]string{"a": "second"})
	f.want(`git clone -q --filter=blob:none "$(git remote get-url origin)" partial`, true, "")
	f.revoke()
	f.want("git -C partial show HEAD^:a", false, "only during this conversation's turns")
	f.allow()
	f.want("git -C partial show HEAD^:a", true, "first")
}

func TestAnOldFileIsKeptOutsideARepositoryThatIsReadOnly(t *testing.T) {
	f := newFixture(t)
	testenv.Commit(t, f.remotes.dir, map[string]string{"a": "second"})
	objects, err := MakeObjectsDir(f.proxy.tempDir)
	testenv.Must(t, err)
	f.want(`git clone -q --filter=blob:none "$(git remote get-url origin)" partial; cd partial; before=$(find .git); `+
		"export "+ObjectsVariable+"="+shellescape.Quote(objects)+`; git show HEAD^:a; test "$before" = "$(find .git)"`, true, "first")
}

func TestAPushIsRefusedWithTheWayToPublish(t *testing.T) {
	newFixture(t).want("git push origin HEAD:refs/heads/mine", false, "push_branch")
}

func TestAnotherRepositoryGetsNoneOfTheSettings(t *testing.T) {
	f := newFixture(t)
	f.want("git init -q --bare bare; git clone -q bare own; cd own; git commit -q --allow-empty -m own; git push -q origin HEAD; "+
		"! git config --list | grep -i token", true, "")
}

func TestOnlyTheTokenOpensOnlyTheGrantedRepositories(t *testing.T) {
	f := newFixture(t)
	for _, test := range []struct {
		path, token string
		want        int
	}{
		{"/0/git-upload-pack", f.proxy.token, http.StatusOK},
		{"/0/git-upload-pack", New("").token, http.StatusForbidden},
		{"/0/git-upload-pack", "", http.StatusForbidden},
		{"/1/git-upload-pack", f.proxy.token, http.StatusForbidden},
		{"/-1/git-upload-pack", f.proxy.token, http.StatusForbidden},
		{"/0/git-receive-pack", f.proxy.token, http.StatusForbidden},
	} {
		response, err := f.post(test.path, test.token, strings.NewReader("0000"))
		testenv.Must(t, err)
		testenv.Must(t, response.Body.Close())
		if response.StatusCode != test.want {
			t.Errorf("%s with the token %q gave %s", test.path, test.token, response.Status)
		}
	}
}

func TestTheAgentIsToldWhyAFetchFailed(t *testing.T) {
	f := newFixture(t)
	f.answerWith(func(context.Context, io.Reader, io.Writer) error { return errors.New("not among your repositories") })
	f.want("git fetch", false, "not among your repositories")

	f.answerWith(func(ctx context.Context, request io.Reader, response io.Writer) error {
		if request != nil {
			return errors.New("the server went away")
		}
		return (&localRemotes{dir: f.remotes.dir}).UploadPack(ctx, address, "version=2", nil, response)
	})
	f.want("git fetch", false, "the server went away")
}

func TestARequestAndAResponseThatAreTooLargeAreCutOff(t *testing.T) {
	f := newFixture(t)
	var read int64
	f.answerWith(func(_ context.Context, request io.Reader, response io.Writer) (err error) {
		read, _ = io.Copy(io.Discard, request)
		for err == nil {
			_, err = response.Write(make([]byte, 64<<10))
		}
		return err
	})
	var body bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&body, gzip.BestSpeed)
	_, _ = compressor.Write(make([]byte, maxRequestBytes+1))
	testenv.Must(t, compressor.Close())
	response, err := f.post("/0/git-upload-pack", f.proxy.token, &body, "Content-Encoding", "gzip")
	testenv.Must(t, err)
	defer response.Body.Close()
	received, err := io.Copy(io.Discard, response.Body)
	f.revoke()
	if read != maxRequestBytes || received != 1<<20 || err == nil {
		t.Errorf("the remote read %d bytes, and the client got %d with the error %v", read, received, err)
	}
}

func TestTheEndOfATurnCutsOffAClientThatHasStalled(t *testing.T) {
	f := newFixture(t)
	ended := false
	f.answerWith(func(_ context.Context, request io.Reader, response io.Writer) error {
		_, _ = io.WriteString(response, "begun")
		_, err := io.Copy(io.Discard, request)
		ended = true
		return err
	})
	body, neverWritten := io.Pipe()
	defer neverWritten.Close()
	response, err := f.post("/0/git-upload-pack", f.proxy.token, body)
	testenv.Must(t, err)
	defer response.Body.Close()
	f.revoke()
	if !ended {
		t.Error("the request outlasted its turn")
	}
}

func TestAFollowUpTurnWritesNothing(t *testing.T) {
	f := newFixture(t)
	f.revoke()
	testenv.Must(t, os.RemoveAll(f.proxy.tempDir))
	f.allow()
}
