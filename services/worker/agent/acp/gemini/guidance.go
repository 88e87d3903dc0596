package gemini

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

// instructionsName is the only name that the CLI is told to look for. No repository has such a file, so the CLI reads none of a
// repository's by itself, even where it has been told to trust that for the sake of MCP servers.
const instructionsName = "agentshim-instructions.md"

// writeGuidance gives the CLI the user's instructions, skills and sub-agents, and the repository's. The CLI would take nothing from
// a folder that it does not trust. It reports whether there are sub-agents.
func writeGuidance(launch agent.Launch, user userSettings) (hasSubagents bool, err error) {
	project := launch.Project()
	project.Home = "" // The CLI's imports know no "~".
	var skills, subagents []guidance.Definition
	add := func(source guidance.Source, dir string) {
		for _, folder := range []string{".agents", geminiDir} {
			skills = append(skills, source.Skills(filepath.Join(dir, folder, "skills"))...)
		}
		subagents = append(subagents, source.Definitions(source.Find(filepath.Join(dir, geminiDir, "agents"), ".md")...)...)
	}
	for _, dir := range slices.Backward(project.Folders) {
		add(project.Source, dir)
	}
	if user.home != "" {
		add(guidance.Source{}, user.home)
	}
	render := func(skill guidance.Definition) string { return skill.Render("name", "description") }
	_, skillsErr := agent.SkillWriter{Launch: launch, Folder: geminiDir + "/skills", Render: render}.Write(skills)
	hasSubagents, subagentsErr := writeSubagents(launch, subagents)
	return hasSubagents, errors.Join(skillsErr, subagentsErr, writeInstructions(launch, project, user))
}

// instructionNames returns the names that the CLI is to look for, the first of which our own file has.
func instructionNames(launch agent.Launch, user userSettings) []string {
	if launch.Trusted {
		return append([]string{instructionsName}, user.instructionNames()...)
	}
	return []string{instructionsName}
}

func writeInstructions(launch agent.Launch, project agent.Project, user userSettings) error {
	if launch.Trusted {
		project.Folders = project.SideBySide
	}
	var documents []guidance.Document
	if user.home != "" {
		documents = guidance.Source{}.Instructions(agent.In([]string{filepath.Join(user.home, geminiDir)}, user.instructionNames()...)...)
	}
	shared := project.Instructions(agent.In(project.Folders, user.instructionNames()...)...)
	documents = append(documents, shared...)
	// What may be imported has been. The CLI would try again from its own home, and put an error in the place of each failure.
	dir := filepath.Join(launch.Home, geminiDir)
	text := guidance.EscapeImports(guidance.Join(documents), func(target string) bool {
		namesFile := func(from string) bool { return guidance.Source{}.NamesFile(target, from) }
		return namesFile(dir) || slices.ContainsFunc(documents, func(d guidance.Document) bool { return namesFile(filepath.Dir(d.Path)) })
	})
	if len(shared) > 0 { // The CLI would add these by itself as the model comes upon them.
		text += "\n\nA folder further down may have a " + user.instructionNames()[0] + " of its own. Read that before you work there."
	}
	return launch.WriteFile(geminiDir+"/"+instructionsName, []byte(launch.Instruction+"\n\n"+text))
}
