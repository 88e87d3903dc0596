package repo

import (
	"strings"
	"testing"
)

func TestWorkflowsAndTestsAreKnownByTheirPaths(t *testing.T) {
	const (
		workflows = ".github/workflows/ci.yml .GitHub/Workflows/a .github .github/actions/a/action.yml .gitea/workflows/a.yaml " +
			".gitlab-ci.yml ci/build.gitlab-ci.yml .gitlab/ci/a.yml .circleci/config.yml app/Jenkinsfile.release .drone.yml"
		tests  = "a/b_test.go test_cart.py tests/data.json src/a.spec.ts src/test/java/A.java CartTest.kt conftest.py test.sh jest.config.js"
		others = ".github/CODEOWNERS docs/workflows/a.md contest.go latest/a.go attestation.py SPLIT.md inspect.rb"
	)
	for path := range strings.FieldsSeq(workflows + " " + tests + " " + others) {
		isAmong := func(list string) bool { return strings.Contains(" "+list+" ", " "+path+" ") }
		if IsWorkflow(path) != isAmong(workflows) || IsTest(path) != isAmong(tests) {
			t.Errorf("%s: a workflow %v, a test %v", path, IsWorkflow(path), IsTest(path))
		}
	}
}
