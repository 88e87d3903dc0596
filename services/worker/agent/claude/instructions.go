package claude

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

// instructedFolder is a folder whose instructions apply to the working directory or to a file in it.
type instructedFolder struct {
	guidance.Source
	dir string
}

// instructedFolders returns those from the outermost down to the working directory.
func instructedFolders(launch agent.Launch, project agent.Project) []instructedFolder {
	var folders []instructedFolder
	if !launch.Trusted {
		for _, dir := range launch.FoldersAbove() {
			source := project.Source
			source.Within = dir
			folders = append(folders, instructedFolder{Source: source, dir: dir})
		}
	}
	for _, dir := range project.Folders {
		folders = append(folders, instructedFolder{Source: project.Source, dir: dir})
	}
	return folders
}

// configDir returns the folder's .claude, or "" if that is the user's own, which the CLI is given as such.
func (f instructedFolder) configDir() string {
	if f.dir == config.RealPath(f.Home) {
		return ""
	}
	return filepath.Join(f.dir, configDir)
}

// mainFiles returns the paths of the folder's CLAUDE.md, with any that are to come between that and the user's local one.
func (f instructedFolder) mainFiles(between ...string) []string {
	files := []string{filepath.Join(f.dir, "CLAUDE.md")}
	if dir := f.configDir(); dir != "" {
		files = append(files, filepath.Join(dir, "CLAUDE.md"))
	}
	return slices.Concat(files, between, []string{filepath.Join(f.dir, "CLAUDE.local.md")})
}

// rules returns the paths of the folder's rules that apply to a file, or with no file those that always apply.
func (f instructedFolder) rules(file string) []string {
	if f.configDir() == "" {
		return nil
	}
	var paths []string
	for _, rule := range f.Definitions(f.Find(filepath.Join(f.configDir(), "rules"), ".md")...) {
		patterns := patternsOf(rule)
		if file == "" && len(patterns) == 0 || file != "" && matchesAny(patterns, f.dir, file) {
			paths = append(paths, rule.Path)
		}
	}
	return paths
}

// patternsOf reads a rule's "paths", which is a list, or a text with commas outside braces.
func patternsOf(rule guidance.Definition) []string {
	if text := rule.Text("paths"); text != "" {
		return []string{"{" + strings.ReplaceAll(text, ", ", ",") + "}"}
	}
	var patterns []string
	list, _ := rule.Header["paths"].([]any)
	for _, item := range list {
		if pattern, ok := item.(string); ok {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// matchesAny follows .gitignore, as the CLI does: a pattern may name a folder, and one without a slash matches at any depth.
func matchesAny(patterns []string, dir, file string) bool {
	name, err := filepath.Rel(dir, file)
	return err == nil && slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern = strings.TrimSuffix(pattern, "/")
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		matches, _ := doublestar.Match(strings.TrimPrefix(pattern, "/")+"{,/**}", filepath.ToSlash(name)) // A malformed one does not.
		return matches
	})
}

// projectInstructions returns what the CLI would read as it starts.
func projectInstructions(launch agent.Launch, project agent.Project) []guidance.Document {
	folders := instructedFolders(launch, project)
	takesAgentsFile := !hasMainFile(folders, project)
	var documents []guidance.Document
	for _, folder := range folders {
		documents = appendNew(documents, folder.documents(takesAgentsFile, folder.rules("")))
	}
	return documents
}

// hasMainFile reports whether there is a CLAUDE.md on the way to the working directory. The CLI then takes no AGENTS.md at all.
func hasMainFile(folders []instructedFolder, project agent.Project) bool {
	return slices.ContainsFunc(folders, func(f instructedFolder) bool {
		return !slices.Contains(project.SideBySide, f.dir) && slices.ContainsFunc(f.mainFiles(), agent.Exists)
	})
}

// documents returns the folder's instructions, with those rules.
func (f instructedFolder) documents(takesAgentsFile bool, rules []string) []guidance.Document {
	files := f.mainFiles(rules...)
	if takesAgentsFile && !slices.ContainsFunc(f.mainFiles(), agent.Exists) {
		files = slices.Insert(files, 0, filepath.Join(f.dir, "AGENTS.md"))
	}
	return f.Instructions(files...)
}

func appendNew(documents, more []guidance.Document) []guidance.Document {
	for _, document := range more {
		if !slices.ContainsFunc(documents, func(known guidance.Document) bool { return known.Path == document.Path }) {
			documents = append(documents, document)
		}
	}
	return documents
}

// nestedInstructions gives the model what the CLI would add when it reads a file: the instructions of the folders between the
// working directory and that file, and the rules that name it. Each is given once.
type nestedInstructions struct {
	launch agent.Launch
	given  []guidance.Document
}

// forFile returns the text to add to the result of reading a file, or "".
func (n *nestedInstructions) forFile(file string) string {
	if !filepath.IsAbs(file) {
		file = filepath.Join(n.launch.Dir, file)
	}
	file = config.RealPath(file)
	project := n.launch.Project()
	if !config.Contains(project.Within, file) {
		return ""
	}
	before := len(n.given)
	above := instructedFolders(n.launch, project)
	takesAgentsFile := !hasMainFile(above, project)
	for _, dir := range guidance.Down(project.Within, filepath.Dir(file)) {
		if !slices.Contains(project.Folders, dir) {
			folder := instructedFolder{Source: project.Source, dir: dir}
			n.given = appendNew(n.given, folder.documents(takesAgentsFile, slices.Concat(folder.rules(""), folder.rules(file))))
		}
	}
	for _, folder := range above {
		n.given = appendNew(n.given, folder.Instructions(folder.rules(file)...))
	}
	return guidance.Join(n.given[before:])
}

// forget is called when the conversation has been replaced by a summary.
func (n *nestedInstructions) forget() { n.given = nil }
