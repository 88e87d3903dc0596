package claude

import (
	"cmp"
	"errors"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

// These are the fields of a header that only describe or narrow. The others start hooks and servers, or grant tools.
var (
	skillFields = []string{
		"name", "description", "when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable",
		"disallowed-tools", "model", "effort", "context", "agent", "paths",
	}
	subagentFields = []string{"name", "description", "tools", "disallowedTools", "model", "effort", "maxTurns", "skills", "color"}
)

// writtenGuidance is what the command line has to say about the files that writeGuidance has written.
type writtenGuidance struct {
	// instructionsDir holds the repository's instructions as one CLAUDE.md. It is empty if there are none.
	instructionsDir string
	hasSkills       bool
}

// writeGuidance gives the CLI the user's instructions, skills and sub-agents, and the repository's. With its project settings
// off it would find none of the repository's. A trusted repository's it reads by itself.
func writeGuidance(launch agent.Launch, user userConfig) (writtenGuidance, error) {
	project := launch.Project()
	if launch.Trusted {
		project.Folders = project.SideBySide
	}
	// The user's skills come before the repository's, and their sub-agents after. In the repository, the nearest folder's come first.
	var own, shared []guidanceFolder
	if user.dir != "" {
		own = append(own, guidanceFolder{dir: user.dir})
	}
	for _, dir := range slices.Backward(agent.In(project.Folders, configDir)) {
		shared = append(shared, guidanceFolder{Source: project.Source, dir: dir})
	}

	renderSkill := skillRenderer(launch)
	var skills []guidance.Definition
	for _, folder := range slices.Concat(own, shared) {
		skills = append(skills, folder.Skills(filepath.Join(folder.dir, "skills"))...)
	}
	hasSkills, skillsErr := agent.SkillWriter{Launch: launch, Folder: configDir + "/skills", Render: renderSkill}.Write(skills)
	hasCommands, commandsErr := copyDefinitions(launch, slices.Concat(own, shared), "commands", renderSkill)
	_, subagentsErr := copyDefinitions(launch, slices.Concat(shared, own), "agents", renderSubagent)
	dir, instructionsErr := writeInstructions(launch, projectInstructions(launch, project))
	written := writtenGuidance{instructionsDir: dir, hasSkills: hasSkills || hasCommands || launch.Trusted}
	return written, errors.Join(skillsErr, commandsErr, subagentsErr, instructionsErr, linkUsersInstructions(launch, user))
}

// guidanceFolder is the user's or a repository's .claude.
type guidanceFolder struct {
	guidance.Source
	dir string
}

// skillRenderer returns how a skill or a command is written. As the CLI loads one, it would add each file that it names as "@path",
// wherever that lies and whatever the permission. So the repository's files are added here, and the CLI is left only the paths
// outside that the user's own skills name.
func skillRenderer(launch agent.Launch) func(guidance.Definition) string {
	project := launch.Project()
	return func(skill guidance.Definition) string {
		body := skill.Body
		if imported := project.ImportedBy(body, launch.Dir); len(imported) > 0 {
			body += "\n\n" + guidance.Join(imported)
		}
		skill.Body = guidance.EscapeImports(guidance.WithoutCommands(body), func(target string) bool {
			isOutside := filepath.IsAbs(target) || strings.HasPrefix(target, "~/")
			return skill.Source.Within != "" || !isOutside || !strings.Contains(skill.Body, "@"+target) || strings.Contains(target, "$")
		})
		return skill.Render(skillFields...)
	}
}

func renderSubagent(subagent guidance.Definition) string { return subagent.Render(subagentFields...) }

// copyDefinitions fills a folder of Markdown files, and reports whether there are any. Of several with one name, the first counts.
func copyDefinitions(launch agent.Launch, from []guidanceFolder, kind string, render func(guidance.Definition) string) (bool, error) {
	target := path.Join(configDir, kind)
	errs := []error{launch.Remove(target)}
	var names []string
	for _, folder := range from {
		dir := filepath.Join(folder.dir, kind)
		for _, definition := range folder.Definitions(folder.Find(dir, ".md")...) {
			file := filepath.ToSlash(definition.Path[len(dir)+1:])
			name := file
			if kind == "agents" { // A command is named by its file, and a sub-agent by its header.
				name = cmp.Or(definition.Text("name"), file)
				file = guidance.FileName(name) + ".md"
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
				errs = append(errs, launch.WriteFile(path.Join(target, file), []byte(render(definition))))
			}
		}
	}
	return len(names) > 0, errors.Join(errs...)
}

// linkUsersInstructions has the CLI read the originals, since the user's files may import whatever they like.
func linkUsersInstructions(launch agent.Launch, user userConfig) error {
	if user.dir == "" {
		return nil
	}
	errs := []error{launch.Remove(configDir + "/CLAUDE.md")}
	if file := filepath.Join(user.dir, "CLAUDE.md"); agent.Exists(file) {
		errs = append(errs, launch.WriteFile(configDir+"/CLAUDE.md", []byte("@"+strings.ReplaceAll(filepath.ToSlash(file), " ", `\ `))))
	}
	for _, name := range []string{"rules", "output-styles"} {
		if dir := filepath.Join(user.dir, name); agent.Exists(dir) && runtime.GOOS != "windows" { // A link needs a privilege there.
			errs = append(errs, launch.Link(configDir+"/"+name, dir))
		}
	}
	return errors.Join(errs...)
}

// writeInstructions returns the folder for --add-dir, or "". The CLI shows its CLAUDE.md as the project's.
func writeInstructions(launch agent.Launch, documents []guidance.Document) (string, error) {
	const folder = configDir + "/project"
	if len(documents) == 0 {
		return "", nil
	}
	// Other agents can read a command line, and must not learn the home's path.
	named := filepath.Join(launch.Home, folder)
	switch {
	case launch.Confined() && launch.Within != "":
		named, _ = filepath.Rel(launch.Dir, named) // Both are absolute, and on one disk.
	case launch.Confined():
		launch.Home = launch.Temp // WriteFile writes there.
		named = filepath.Join(launch.Temp, folder)
	}
	// What may be imported has been. The CLI is not to try again by its own rules.
	text := guidance.EscapeImports(guidance.Join(documents), func(target string) bool {
		return guidance.Source{Home: launch.UserHome}.NamesFile(target, filepath.Join(launch.Home, folder))
	})
	return named, launch.WriteFile(folder+"/CLAUDE.md", []byte(text))
}
