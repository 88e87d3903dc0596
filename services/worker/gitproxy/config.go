package gitproxy

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// A CLI starts before its repositories are known, so its environment only names a file of settings, which a grant writes.
// In a repository that has one of the granted addresses, those settings give origin a remote helper, which is git's own
// for HTTP with the proxy's address. url.*.insteadOf would be simpler, but it shows in `git remote -v` and in the message of a
// merge. Other repositories, such as those that a project's tests make, get none of the settings.

// Variable is how git passes settings on to the commands that it starts. The numbered variables for that purpose have
// KEY in their names, which CLIs take for secrets and remove.
const Variable = "GIT_CONFIG_PARAMETERS"

const (
	tokenHeader = "Agentshim-Token"
	// The folder is hidden, so that it outlasts `rm -rf $TMPDIR/*`.
	configDir  = ".git-proxy"
	configFile = "config"
	helperFile = "remote-helper"
)

// Parameters returns the value of Variable that makes a CLI's git also read what a proxy writes in the CLI's temporary folder.
func Parameters(inherited, tempDir string) string {
	setting := "include.path=" + gitConfig{tempDir: tempDir}.path(configFile)
	quoted := "'" + strings.ReplaceAll(setting, "'", `'\''`) + "'"
	return strings.TrimSpace(inherited + " " + quoted)
}

// withGitSuffixes adds the address that a checkout has in place of one which the server redirects, and drops repetitions.
func withGitSuffixes(addresses []string) []string {
	all := slices.Clone(addresses)
	for _, address := range addresses {
		if strings.HasPrefix(address, "http") {
			all = append(all, withGitSuffix(address))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func withGitSuffix(address string) string {
	return strings.TrimSuffix(strings.TrimRight(address, "/"), ".git") + ".git"
}

// gitConfig is the settings that send git to a proxy.
type gitConfig struct {
	tempDir    string
	url, token string
	addresses  []string
	asFallback bool
}

func (c gitConfig) path(name string) string {
	return filepath.ToSlash(filepath.Join(c.tempDir, configDir, name))
}

func (c gitConfig) urlOf(position int) string { return c.url + "/" + strconv.Itoa(position) }

// write makes the folder anew, since the agent may have put a link or a pipe there.
func (c gitConfig) write() error {
	temp, err := os.OpenRoot(c.tempDir)
	if err != nil {
		return err
	}
	defer temp.Close()
	if err := errors.Join(temp.RemoveAll(configDir), temp.Mkdir(configDir, 0o700)); err != nil {
		return err
	}
	files := map[string]string{configFile: c.conditions(), helperFile: c.helper()}
	for position := range c.addresses {
		files[strconv.Itoa(position)] = c.settingsFor(position)
	}
	for name, content := range files {
		if err := temp.WriteFile(filepath.Join(configDir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

var specialInGlob = regexp.MustCompile(`[*?\[\\]`)

// conditions includes each address's settings in the repositories that have a remote there. It needs git 2.36.
func (c gitConfig) conditions() string {
	var text strings.Builder
	for position, address := range c.addresses {
		condition := "hasconfig:remote.*.url:" + specialInGlob.ReplaceAllString(address, `\$0`)
		fmt.Fprintf(&text, "[includeIf %s]\n\tpath = %d\n", gitcmd.Quote(condition), position)
	}
	return text.String()
}

func (c gitConfig) settingsFor(position int) string {
	settings := fmt.Sprintf(`[remote "origin"]
	vcs = agentshim
[protocol "agentshim"]
	allow = always
[alias]
	remote-agentshim = %s
[http %s]
	extraHeader = %s: %s
	proxy = ""
[lfs]
	url = %s/info/lfs
`, gitcmd.Quote("!sh "+shellescape.Quote(c.path(helperFile))), gitcmd.Quote(c.url), tokenHeader, c.token, c.urlOf(position))
	if c.asFallback {
		settings += "\tpushurl = " + gitcmd.Quote(withGitSuffix(c.addresses[position])+"/info/lfs") + "\n"
	}
	return settings
}

// helper returns the script that git runs with a remote's name and address. The token is not in it, since other
// conversations can read a command line. Origin may have another address if a second remote has a granted one.
func (c gitConfig) helper() string {
	var script strings.Builder
	if c.asFallback {
		script.WriteString(ownWayHelper)
	}
	script.WriteString(c.readOnlyHelper())
	script.WriteString("case $2 in\n")
	for position, address := range c.addresses {
		fmt.Fprintf(&script, "%s) exec git remote-http \"$1\" %s ;;\n", shellescape.Quote(address), c.urlOf(position))
	}
	script.WriteString(`http://* | https://*) exec git remote-http "$@" ;;
esac
echo "origin must be one of this conversation's repositories: give $2 another name" >&2
exit 1
`)
	return script.String()
}
