package guidance

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
)

// maxTotalBytes bounds what one call of Instructions returns, however many files import each other.
const maxTotalBytes = 16 << 20

// Document is a file of instructions.
type Document struct {
	Path string
	Text string
}

var (
	// importPattern matches the "@path" with which one file includes another. Its groups are what comes before, and the path.
	importPattern = regexp.MustCompile(`(^|\s)@((?:\\ |[^\s\\])+)`)
	// codePattern matches what the CLIs do not look for imports in.
	codePattern = regexp.MustCompile("(?ms)^ {0,3}```.*?^ {0,3}```|^ {0,3}~~~.*?^ {0,3}~~~|`[^`\n]+`|<!--.*?-->")
)

// Instructions returns those of the files that can be read, each followed by what it imports. No file comes twice.
func (s Source) Instructions(paths ...string) []Document {
	r := reading{source: s}
	for _, path := range paths {
		r.add(path, 0)
	}
	return r.documents
}

// ImportedBy returns what a text imports, if its imports start in that folder.
func (s Source) ImportedBy(text, dir string) []Document {
	return s.Instructions(s.importsOf(Document{Path: filepath.Join(dir, "text"), Text: text})...)
}

// Imports returns the paths that reading those files would try, whether or not they exist.
func (s Source) Imports(paths ...string) []string {
	var imports []string
	for _, document := range s.Instructions(paths...) {
		imports = append(imports, s.importsOf(document)...)
	}
	return imports
}

type reading struct {
	source    Source
	documents []Document
	// seen has the real paths that have been tried.
	seen  []string
	bytes int
}

func (r *reading) add(path string, depth int) {
	if depth > maxDepth || len(r.seen) >= maxFiles || r.bytes >= maxTotalBytes {
		return
	}
	text, ok := r.source.Read(path)
	if !ok || slices.Contains(r.seen, config.RealPath(path)) {
		return
	}
	r.seen = append(r.seen, config.RealPath(path))
	r.bytes += len(text)
	document := Document{Path: path, Text: text}
	r.documents = append(r.documents, document)
	for _, imported := range r.source.importsOf(document) {
		r.add(imported, depth+1)
	}
}

func (s Source) importsOf(document Document) []string {
	var paths []string
	for _, match := range importPattern.FindAllStringSubmatch(codePattern.ReplaceAllString(document.Text, "."), maxFiles) {
		if path := s.resolve(match[2], filepath.Dir(config.RealPath(document.Path))); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// resolve returns the path that an import in a file of that folder names, or "".
func (s Source) resolve(target, dir string) string {
	target, _, _ = strings.Cut(strings.ReplaceAll(target, `\ `, " "), "#")
	inHome, isInHome := strings.CutPrefix(target, "~/")
	switch {
	case target == "", isInHome && s.Home == "":
		return ""
	case isInHome:
		return filepath.Join(s.Home, inHome)
	case filepath.IsAbs(target):
		return filepath.Clean(target)
	}
	return filepath.Join(dir, target)
}

// EscapeImports puts a backslash before each "@path" for which escapes is true, so that a CLI takes it for plain text.
func EscapeImports(text string, escapes func(target string) bool) string {
	// The CLIs are written in JavaScript, which counts more characters as space than Go does. One also takes CJK stops.
	return anyImport.ReplaceAllStringFunc(text, func(match string) string {
		before, target, _ := strings.Cut(match, "@")
		if escapes(target) {
			return before + `\@` + target
		}
		return match
	})
}

var anyImport = regexp.MustCompile(`(?:^|[\s\v\p{Z}\x{feff}。、？！])@(?:\\ |[^\s\v\p{Z}\x{feff}])+`)

// NamesFile reports whether an import in a file of that folder would find one, wherever that lies.
func (s Source) NamesFile(target, dir string) bool {
	info, err := os.Stat(s.resolve(target, dir))
	return err == nil && !info.IsDir()
}

// Join returns the documents as one text, each under a heading that names its file.
func Join(documents []Document) string {
	var all strings.Builder
	for _, document := range documents {
		all.WriteString("\n\nContents of " + document.Path + ":\n\n" + strings.TrimSpace(document.Text))
	}
	return strings.TrimSpace(all.String())
}
