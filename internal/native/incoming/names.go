package incoming

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Paths in this package are relative and clean, and use slashes. The top's path is ".".

// fold returns one spelling for all the paths that some disk takes for the same. macOS ignores letter case, the ways to compose
// a character, and a few invisible ones. Windows ignores letter case, and the dots and spaces at the end of a name.
func fold(path string) string {
	names := strings.Split(path, "/")
	for i, name := range names {
		names[i] = foldName(name)
	}
	return strings.Join(names, "/")
}

func foldName(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		name = cases.Fold().String(norm.NFD.String(strings.Map(dropInvisible, name)))
	}
	return strings.ToLower(cmp.Or(strings.TrimRight(name, ". "), name))
}

func dropInvisible(r rune) rune {
	if unicode.Is(unicode.Cf, r) {
		return -1
	}
	return r
}

// cutAfter returns a path up to its first name that matches, once that is folded.
func cutAfter(path string, matches func(folded string) bool) (start string, found bool) {
	names := strings.Split(path, "/")
	for i, name := range names {
		if matches(foldName(name)) {
			return strings.Join(names[:i+1], "/"), true
		}
	}
	return "", false
}

// cutAfterGit returns the .git that a path is or lies in.
func cutAfterGit(path string) (string, bool) {
	return cutAfter(path, func(folded string) bool { return folded == ".git" })
}
