package forgetest

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/agentshim/agentshim/internal/testenv"
)

// giteaConfig takes the host, the port and the page limit. It turns off all that would reach out, and hashes passwords cheaply.
const giteaConfig = `
[server]
HTTP_ADDR = %[1]s
HTTP_PORT = %[2]s
ROOT_URL = http://%[1]s:%[2]s/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[repository]
ROOT = repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = %[3]d
[picture]
DISABLE_GRAVATAR = true
[cron.update_checker]
ENABLED = false
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
`

// Gitea starts the real Gitea on loopback, until the test ends.
func Gitea(t testing.TB) Forge {
	t.Helper()
	dir := testenv.Dir(t)
	password := rand.Text()
	address := startGitea(t, dir, password)
	g := &gitea{t: t, url: "http://" + address, people: map[Person]*sdk.Client{}}

	// The maintainer is also the site's admin, and so can make the other accounts.
	maintainerToken := g.signIn(Maintainer, password, sdk.AccessTokenScopeAll)
	admin := g.people[Maintainer]
	_, _, err := admin.CreateOrg(sdk.CreateOrgOption{Name: "team"})
	testenv.Must(t, err)
	_, _, err = admin.CreateOrgRepo("team", sdk.CreateRepoOption{Name: "app", Private: true, DefaultBranch: "main"})
	testenv.Must(t, err)

	g.addCollaborator(Stranger, password, sdk.AccessModeRead)
	g.signIn(Stranger, password, "write:issue")
	// Write access is enough to open a pull request. To follow one takes more, since only an admin is told who may write.
	g.addCollaborator(product, password, sdk.AccessModeAdmin)
	g.token = g.signIn(product, password, "write:repository", "write:issue")

	g.repository = repository{
		t:       t,
		dir:     filepath.Join(dir, "repositories", project+".git"),
		pushURL: fmt.Sprintf("http://%s:%s@%s/%s.git", Maintainer, maintainerToken, address, project),
	}
	g.pushFirstCommit()
	return g
}

// startGitea returns the address of a server whose only account is the maintainer's.
func startGitea(t testing.TB, dir, password string) string {
	t.Helper()
	address := testenv.FreeAddress()
	host, port, err := net.SplitHostPort(address)
	testenv.Must(t, err)
	config := filepath.Join(dir, "app.ini")
	testenv.Write(t, config, fmt.Sprintf(giteaConfig, host, port, pageLimit))
	env := []string{"HOME=" + dir, "GITEA_WORK_DIR=" + dir, "PATH=" + os.Getenv("PATH")}
	program, user := withoutRoot(t, testenv.Program(t, "gitea"), dir)

	addMaintainer := []string{
		"admin", "user", "create", "--admin", "--must-change-password=false",
		"--username", string(Maintainer), "--password", password, "--email", "maintainer@example.com",
	}
	for _, args := range [][]string{{"migrate"}, addMaintainer} {
		cmd := exec.Command(program, append([]string{"--config", config}, args...)...)
		cmd.Env = env
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("gitea %s: %v\n%s", args[0], err, output)
		}
	}
	testenv.Start(t, testenv.Server{Address: address, Path: program, Args: []string{"--config", config, "web"}, Env: env, User: user})
	return address
}

// withoutRoot returns the program to run and its user, since Gitea does not run as root. The user is nil if the test's own will do.
func withoutRoot(t testing.TB, program, dir string) (string, *syscall.Credential) {
	t.Helper()
	if os.Getuid() != 0 {
		return program, nil
	}
	const nobody = 65534
	// The original may lie in a folder that only root can enter.
	copied := filepath.Join(dir, "gitea")
	testenv.Must(t, exec.Command("cp", program, copied).Run())
	testenv.Must(t, exec.Command("chown", "-R", fmt.Sprint(nobody), dir).Run())
	return copied, &syscall.Credential{Uid: nobody, Gid: nobody}
}

func (g *gitea) addCollaborator(person Person, password string, access sdk.AccessMode) {
	g.t.Helper()
	admin := g.people[Maintainer]
	name := string(person)
	account := sdk.CreateUserOption{Username: name, Email: name + "@example.com", Password: password, MustChangePassword: new(false)}
	_, _, err := admin.AdminCreateUser(account)
	testenv.Must(g.t, err)
	_, err = admin.AddCollaborator("team", "app", name, sdk.AddCollaboratorOption{Permission: &access})
	testenv.Must(g.t, err)
}

// signIn makes a token, keeps a client that uses it, and returns it.
func (g *gitea) signIn(person Person, password string, scopes ...sdk.AccessTokenScope) string {
	g.t.Helper()
	withPassword, err := sdk.NewClient(g.url, sdk.SetBasicAuth(string(person), password), sdk.SetGiteaVersion(""))
	testenv.Must(g.t, err)
	token, _, err := withPassword.CreateAccessToken(sdk.CreateAccessTokenOption{Name: "test", Scopes: scopes})
	testenv.Must(g.t, err)
	g.people[person], err = sdk.NewClient(g.url, sdk.SetToken(token.Token), sdk.SetGiteaVersion(""))
	testenv.Must(g.t, err)
	return token.Token
}
