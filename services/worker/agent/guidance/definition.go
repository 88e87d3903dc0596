package guidance

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// SkillFile is the file that makes a folder a skill.
const SkillFile = "SKILL.md"

// Definition is a Markdown file with a YAML header: a skill, a command, a sub-agent or a rule.
type Definition struct {
	Source Source
	Path   string
	Header map[string]any
	Body   string
}

var (
	headerPattern = regexp.MustCompile(`(?s)\A\s*---[ \t]*\n(?:(.*?)\n)??---[ \t]*(?:\n|\z)`)
	headerLine    = regexp.MustCompile(`(?m)^([\w-]+):[ \t]+(\S.*)$`)
)

// Parse splits a text into its header and its body. It never fails. As the CLIs do, it takes a header that is not YAML
// line by line, since people write descriptions with colons in them.
func Parse(text string) (header map[string]any, body string) {
	match := headerPattern.FindStringSubmatch(text)
	if match == nil {
		return map[string]any{}, text
	}
	body = text[len(match[0]):]
	if yaml.Unmarshal([]byte(match[1]), &header) == nil && header != nil {
		return header, body
	}
	header = map[string]any{}
	for _, line := range headerLine.FindAllStringSubmatch(match[1], -1) {
		var value any
		_ = yaml.Unmarshal([]byte(line[2]), &value) // If it is no YAML, it stays text.
		if _, isMap := value.(map[string]any); isMap || value == nil {
			value = strings.TrimSpace(line[2])
		}
		header[line[1]] = value
	}
	return header, body
}

// Definitions reads those of the files that can be read.
func (s Source) Definitions(paths ...string) []Definition {
	var definitions []Definition
	for _, path := range paths {
		if text, ok := s.Read(path); ok {
			header, body := Parse(text)
			definitions = append(definitions, Definition{Source: s, Path: path, Header: header, Body: body})
		}
	}
	return definitions
}

// Skills returns the skills in a folder. If the folder is a skill itself, it returns that one.
func (s Source) Skills(dir string) []Definition {
	if own := s.Definitions(filepath.Join(dir, SkillFile)); len(own) > 0 {
		return own
	}
	var files []string
	for _, folder := range s.list(dir) {
		if !strings.HasPrefix(filepath.Base(folder), ".") {
			files = append(files, filepath.Join(folder, SkillFile))
		}
	}
	return s.Definitions(files...)
}

// Folder returns a skill's folder.
func (d Definition) Folder() string { return filepath.Dir(d.Path) }

// Resources returns the paths in a skill's folder, apart from its SkillFile and from links that lead out of bounds.
func (d Definition) Resources() []string {
	return slices.DeleteFunc(d.Source.list(d.Folder()), func(path string) bool {
		return strings.EqualFold(filepath.Base(path), SkillFile) || !d.Source.Allows(path)
	})
}

// Text returns a field of the header, or "" if that is not text.
func (d Definition) Text(key string) string {
	text, _ := d.Header[key].(string)
	return text
}

// Render returns the file with only those fields of its header. It writes the header anew, with each value on one line,
// so that no CLI can read it in another way than we have.
func (d Definition) Render(keep ...string) string {
	var file strings.Builder
	file.WriteString("---\n")
	for _, key := range slices.Sorted(maps.Keys(d.Header)) {
		if value, err := json.Marshal(d.Header[key]); err == nil && slices.Contains(keep, key) {
			// A CLI ends the header at the first three hyphens, wherever they stand.
			file.WriteString(key + ": " + strings.ReplaceAll(string(value), "---", `-\u002d-`) + "\n")
		}
	}
	// Without a line in it, one CLI would take the header to go on to the body's first rule.
	return file.String() + "# A copy\n---\n" + d.Body
}

var (
	inlineCommand = regexp.MustCompile("(^|\\s)!(`[^`]+`)")
	commandBlock  = regexp.MustCompile("```!+")
)

// WithoutCommands turns the commands that Claude Code would run as it loads a skill into ones that the model may run itself.
func WithoutCommands(body string) string {
	body = commandBlock.ReplaceAllString(body, "Run this:\n```sh")
	return inlineCommand.ReplaceAllString(body, "${1}the output of $2, which you can run")
}

// FileName returns a name for a file that no other text gives, and that stays in its folder.
func FileName(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:16] }
