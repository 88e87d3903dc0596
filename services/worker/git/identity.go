package git

import (
	"cmp"
	"context"
	"regexp"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// identity is whom the operator's own git would name in a commit. A person is zero where it names nobody.
type identity struct{ author, committer person }

type person struct{ name, email string }

var identityForm = regexp.MustCompile(`^(.*) <(.*)> \d+ [-+]\d+$`)

// identity asks git, so that includes that depend on the repository's address count too.
func (r Remotes) identity(ctx context.Context, m *mirror) identity {
	env := agent.Host{Env: r.Settings.Env}.Pick("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM",
		"GIT_CONFIG_NOSYSTEM", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL")
	// Without EMAIL, git would make an address up from the names of the account and the machine.
	git := m.local.WithGlobalConfig(env).Set("remote.origin.url", m.address)
	if env["EMAIL"] == "" {
		git = git.Set("user.useConfigOnly", "true")
	}
	ask := func(variable string) person {
		said, _ := git.Run(ctx, "var", variable) // it fails where there is none
		if found := identityForm.FindStringSubmatch(said); found != nil {
			return person{name: found[1], email: found[2]}
		}
		return person{}
	}
	author := ask("GIT_AUTHOR_IDENT")
	committer := ask("GIT_COMMITTER_IDENT")
	return identity{author: cmp.Or(author, committer), committer: cmp.Or(committer, author)}
}

// config returns the identity as the text of a config file.
func (i identity) config() string {
	if i.author == (person{}) {
		return ""
	}
	text := gitcmd.ConfigSection("user", "", "name", i.author.name, "email", i.author.email)
	if i.committer != i.author {
		text += gitcmd.ConfigSection("committer", "", "name", i.committer.name, "email", i.committer.email)
	}
	return text
}

// variables returns the identity as git's variables. If the operator has none, the caller is the author.
func (i identity) variables(caller string) map[string]string {
	const email = "agentshim@localhost"
	author := cmp.Or(i.author, person{name: caller, email: email})
	committer := cmp.Or(i.committer, person{name: "agentshim", email: email})
	return map[string]string{
		"GIT_AUTHOR_NAME": author.name, "GIT_AUTHOR_EMAIL": author.email,
		"GIT_COMMITTER_NAME": committer.name, "GIT_COMMITTER_EMAIL": committer.email,
	}
}
