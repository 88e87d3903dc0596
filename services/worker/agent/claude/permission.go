package claude

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// permissionMode returns the CLI's mode. In either mode the CLI allows what its own rules allow, and asks us about the rest.
// Only the Shell knows which files of the workspace are protected, so with one the CLI has to ask about every edit.
func permissionMode(launch agent.Launch) string {
	if launch.Permission == job.Read || launch.Shell != nil {
		return "default"
	}
	return "acceptEdits"
}

// permissionRules is "permissions" in the CLI's settings.
type permissionRules struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny"`
	Ask   []string `json:"ask,omitempty"`
}

// permissionRulesFor returns the rules for a CLI that the worker does not confine.
func permissionRulesFor(launch agent.Launch, user userConfig) permissionRules {
	rules := permissionRules{Deny: slices.Clone(user.denied)}
	for _, path := range launch.Hidden() {
		if slices.Contains(launch.Secrets, path) || !launch.Unrestricted() && needsRule(launch, path) {
			rules.Deny = slices.Concat(rules.Deny, rulesFor("Read", path), rulesFor("Edit", path))
		}
	}
	for _, path := range launch.Rules.Protect {
		rules.Deny = append(rules.Deny, rulesFor("Edit", path)...)
	}
	if launch.NeedsOwnSandbox() {
		rules.Allow = rulesFor("Read", filepath.Join(launch.Home, agent.DefaultAttachmentsDir))
	}
	if launch.NeedsOwnSandbox() && launch.Rules.Top != "" {
		rules.Allow = append(rules.Allow, rulesFor("Read", launch.Rules.Top)...)
	}
	if launch.History != "" {
		rules.Deny = append(rules.Deny, "Edit("+rulePath(launch.History)+"/**)")
	}
	if launch.Permission == job.Read {
		// For an isolated subagent, the CLI itself would add a branch and a worktree.
		rules.Deny = append(rules.Deny, "Agent(isolation:*)")
	}
	if !launch.Unrestricted() {
		rules.Ask = []string{"Skill"} // Its arguments have to be checked.
	}
	if launch.NeedsOwnSandbox() && !usesOwnSandbox(launch) {
		// Nothing would confine a command, so the CLI must ask even about those that it takes for harmless.
		rules.Ask = append(rules.Ask, "Bash")
	}
	return rules
}

// needsRule reports whether the CLI's tools could read a hidden path without a Shell being asked. A rule would also make the CLI
// refuse a command that names the path, with no word of the setting that allows it.
func needsRule(launch agent.Launch, path string) bool {
	return launch.Shell == nil || config.Contains(launch.Dir, path)
}

// rulesFor returns the rules for a path, be it a file or a folder.
func rulesFor(tool, path string) []string {
	return []string{tool + "(" + rulePath(path) + ")", tool + "(" + rulePath(path) + "/**)"}
}

// rulePath writes an absolute path as the CLI's rules do: /x as //x, and C:\x as //c/x.
func rulePath(path string) string {
	drive := filepath.VolumeName(path)
	if drive == "" {
		return "/" + path
	}
	return "//" + strings.ToLower(strings.TrimSuffix(drive, ":")) + filepath.ToSlash(path[len(drive):])
}

// mention matches an "@" that is not part of a word, as that of an email address is.
var mention = regexp.MustCompile(`(^|\W)@`)

// checkSkillArguments refuses "@path", for which some versions of the CLI add the file without asking.
func checkSkillArguments(arguments string) error {
	if mention.MatchString(arguments) {
		return errors.New(`give the skill's arguments again, with no word that begins with "@"`)
	}
	return nil
}

// check answers the CLI's question whether a tool may run. The error is a sentence for the model.
func check(launch agent.Launch, call toolUse) error {
	refused := fmt.Errorf("This turn's permission (%s) does not allow that.", launch.Permission) //nolint:revive,staticcheck // A sentence.
	input := call.Input
	writes := slices.Contains([]string{"Edit", "Write", "NotebookEdit"}, call.Tool)
	switch {
	case writes && launch.Permission == job.Read:
		return refused
	case launch.Unrestricted(), call.Tool == "WebSearch":
		return nil
	case call.Tool == "Skill":
		return checkSkillArguments(input.SkillArgs)
	case strings.HasPrefix(call.Tool, "mcp__"): // The user or the operator has chosen each server, or trusts its repository.
		return nil
	case call.Tool == "Bash" && (launch.Shell != nil || usesOwnSandbox(launch)):
		return nil // Neither sandbox lets a command out, whatever it asks for.
	case launch.Shell == nil:
		return refused
	case writes:
		return launch.Shell.CheckWrite(cmp.Or(input.FilePath, input.Notebook))
	case call.Tool == "Read":
		return launch.Shell.CheckRead(input.FilePath)
	case call.Tool == "Grep", call.Tool == "Glob" && !filepath.IsAbs(input.Pattern) && !strings.Contains(input.Pattern, ".."):
		return launch.Shell.CheckRead(input.Path)
	}
	return refused
}
