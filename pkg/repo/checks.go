package repo

import (
	"regexp"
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
)

// IsWorkflow reports whether a path from a repository's top is part of its CI, which runs with the repository's secrets.
func IsWorkflow(path string) bool { return workflowPaths.MatchString(strings.ToLower(path)) }

// IsTest reports whether a path looks like that of a test.
func IsTest(path string) bool { return testPaths.MatchString(path) }
