package codex

import (
	"cmp"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

// defaultProjectBytes is the CLI's own limit on a repository's instructions.
const defaultProjectBytes = 32 << 10

// skillFolders are where the CLI looks in each folder of a repository, trusted or not.
var skillFolders = []string{".agents/skills", homeDir + "/skills"}

// roleFields are those of a sub-agent's file that only describe it. The file may hold any setting, such as another sandbox.
var roleFields = []string{
	"name", "description", "developer_instructions", "nickname_candidates",
	"model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity",
}

// writeGuidance gives the CLI the user's instructions, skills and sub-agents, and the repository's.
// It returns the settings that go with them.
func writeGuidance(launch agent.Launch, user userConfig) (table, error) {
	project := launch.Project()
	var own []guidance.Definition
	if user.dir != "" {
		own = guidance.Source{}.Skills(filepath.Join(user.dir, "skills"))
	}
	// The CLI finds the other skills by itself, and they can start nothing.
	for _, dir := range agent.In(project.SideBySide, skillFolders...) {
		own = append(own, project.Skills(dir)...)
	}
	render := func(skill guidance.Definition) string { return skill.Render("name", "description", "metadata") }
	_, skillsErr := agent.SkillWriter{Launch: launch, Folder: homeDir + "/skills", Render: render}.Write(own)
	hasRoles, rolesErr := writeRoles(launch, project, user)
	settings := table{
		"project_doc_max_bytes": 0, // The CLI would follow a link out of the repository.
		"skills":                table{"bundled": table{"enabled": false}, "config": disabledSkills(project, user)},
		// They cost tokens and may outlast a turn, so only those who have defined some get any.
		"agents": table{"enabled": hasRoles},
	}
	return settings, errors.Join(skillsErr, rolesErr, launch.WriteFile(homeDir+"/AGENTS.md", []byte(instructions(project, user))))
}

// instructions joins the user's and the repository's, as the CLI does.
func instructions(project agent.Project, user userConfig) string {
	names := []string{"AGENTS.override.md", "AGENTS.md"}
	var own string
	if user.dir != "" {
		own = firstText(guidance.Source{}, agent.In([]string{user.dir}, names...))
	}
	fallbacks, _ := user.saved["project_doc_fallback_filenames"].([]any)
	for _, fallback := range fallbacks {
		if name, ok := fallback.(string); ok {
			names = append(names, name)
		}
	}
	limit, isSet := user.saved["project_doc_max_bytes"].(int64)
	if !isSet {
		limit = defaultProjectBytes
	}
	var texts []string
	room := int(max(limit, 0))
	for _, dir := range project.Folders {
		text := firstText(project.Source, agent.In([]string{dir}, names...))
		if slices.Contains(project.SideBySide, dir) && text != "" {
			texts = append(texts, guidance.Join([]guidance.Document{{Path: filepath.Join(dir, names[1]), Text: text}}))
		} else if text = job.CutBytes(text, room); text != "" {
			room -= len(text)
			texts = append(texts, text)
		}
	}
	shared := strings.Join(texts, "\n\n")
	if own == "" || shared == "" {
		return own + shared
	}
	return strings.TrimSpace(own) + "\n\n--- project-doc ---\n\n" + shared
}

func firstText(source guidance.Source, paths []string) string {
	for _, path := range paths {
		if text, ok := source.Read(path); ok && strings.TrimSpace(text) != "" {
			return text
		}
	}
	return ""
}

// disabledSkills returns the entries of skills.config: the user's, and one for each of the repository's links that leads out.
func disabledSkills(project agent.Project, user userConfig) []any {
	skills, _ := user.saved["skills"].(table)
	entries, _ := skills["config"].([]any)
	entries = append([]any{}, entries...)
	usersOwn := config.RealPath(filepath.Join(project.Home, skillFolders[0]))
	for _, dir := range agent.In(project.Folders, skillFolders...) {
		for _, file := range (guidance.Source{}).Find(dir, ".md") {
			target := config.RealPath(file)
			if filepath.Base(file) == guidance.SkillFile && !project.Allows(file) && !config.Contains(usersOwn, target) {
				entries = append(entries, table{"path": target, "enabled": false})
			}
		}
	}
	return entries
}

// writeRoles copies the definitions of sub-agents, and reports whether there are any. A repository's come before the user's.
func writeRoles(launch agent.Launch, project agent.Project, user userConfig) (bool, error) {
	const folder = homeDir + "/agents"
	errs := []error{launch.Remove(folder)}
	var names []string
	add := func(source guidance.Source, dir string) {
		for _, file := range source.Find(dir, ".toml") {
			var role table
			text, _ := source.Read(file)
			_ = toml.Unmarshal([]byte(text), &role) // The CLI, too, passes over a file that it cannot read.
			name, _ := role["name"].(string)
			if name == "" || slices.Contains(names, name) {
				continue
			}
			names = append(names, name)
			encoded, err := toml.Marshal(agent.Only(role, roleFields...))
			errs = append(errs, cmp.Or(err, launch.WriteFile(path.Join(folder, guidance.FileName(name)+".toml"), encoded)))
		}
	}
	for _, dir := range slices.Backward(agent.In(project.Folders, folder)) {
		add(project.Source, dir)
	}
	if user.dir != "" {
		add(guidance.Source{}, filepath.Join(user.dir, "agents"))
	}
	return len(names) > 0, errors.Join(errs...)
}
