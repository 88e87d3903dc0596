package repo

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// workflowPaths are the files that CI services run. They include the folders, since a link could take the place of one.
	workflowPaths = regexp.MustCompile(`^(` + strings.Join([]string{
		`\.(github|gitea|forgejo)(/(workflows|actions)(/.*)?)?`,
		`\.gitlab(/ci(/.*)?)?`,
		`\.(circleci|buildkite|woodpecker|tekton|teamcity|semaphore|azure-pipelines)(/.*)?`,
		`(.*/)?([^/]*\.gitlab-ci\.ya?ml|jenkinsfile[^/]*)`,
		`(\.(drone|travis|woodpecker|cirrus|appveyor)|appveyor|(azure|bitbucket)-pipelines[^/]*|cloudbuild|buildspec)\.ya?ml`,
	}, "|") + `)$`)

	// testPaths are tests, their data, and the settings of test runners, as the usual tools name them.
	testPaths = regexp.MustCompile(strings.Join([]string{
		`(?i:(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/)`,
		`(?i:(^|[/._-])(tests?|specs?)([._-][^/]*)?$)`,
		`[a-z](Tests?|Spec|IT)\.\w+$`,
		`(^|/)(conftest\.py|pytest\.ini|tox\.ini|phpunit\.xml[^/]*|\.mocharc[^/]*|(jest|vitest|playwright|cypress)\.config\.\w+)$`,
	}, "|"))

	// recipePaths say what a command such as `make test` or `npm test` runs.
	recipePaths = regexp.MustCompile(`(?i)(^|/)(` + strings.Join([]string{
		`(gnu)?makefile|[^/]*\.mk|\.?justfile|taskfile\.ya?ml|rakefile|cmakelists\.txt`,
		`package\.json|deno\.jsonc?|composer\.json|pyproject\.toml|setup\.cfg|noxfile\.py`,
		`pom\.xml|build\.gradle(\.kts)?|gradlew|mvnw|cargo\.toml`,
	}, "|") + `)$`)
)

// IsWorkflow reports whether a path from a repository's top is part of its CI, which runs with the repository's secrets.
func IsWorkflow(path string) bool { return workflowPaths.MatchString(strings.ToLower(path)) }

// IsCheck reports whether a change to a path could make a command pass that should fail: the path is that of a test, a
// workflow, a build recipe, or a script that the command names.
func IsCheck(path, command string) bool {
	if testPaths.MatchString(path) || recipePaths.MatchString(path) || IsWorkflow(path) {
		return true
	}
	words := strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|()'\"", r) })
	// A bare word, such as the "test" of `make test`, is seldom a file.
	return slices.Contains(words, "./"+path) || strings.ContainsAny(path, "./") && slices.Contains(words, path)
}
