package repo

import (
	"strings"
	"testing"
)

func TestWorkflowsAndOtherChecksAreKnownByTheirPaths(t *testing.T) {
	const (
		command   = `./lint && sh "ci/all.sh"; make docs`
		workflows = ".github/workflows/ci.yml .GitHub/Workflows/a .github .github/actions/a/action.yml .gitea/workflows/a.yaml " +
			".gitlab-ci.yml ci/build.gitlab-ci.yml .gitlab/ci/a.yml .circleci/config.yml app/Jenkinsfile.release .drone.yml"
		tests = "a/b_test.go test_cart.py tests/data.json src/a.spec.ts src/test/java/A.java CartTest.kt " +
			"conftest.py test.sh jest.config.js"
		recipes = "Makefile web/package.json Cargo.toml build.gradle.kts lint ci/all.sh"
		others  = ".github/CODEOWNERS docs/workflows/a.md contest.go latest/a.go attestation.py SPLIT.md inspect.rb docs ci/other.sh"
	)
	for _, group := range []struct {
		paths               string
		isWorkflow, isCheck bool
	}{{workflows, true, true}, {tests, false, true}, {recipes, false, true}, {others, false, false}} {
		for path := range strings.FieldsSeq(group.paths) {
			if IsWorkflow(path) != group.isWorkflow || IsCheck(path, command) != group.isCheck {
				t.Errorf("%s: a workflow %v, a check %v", path, IsWorkflow(path), IsCheck(path, command))
			}
		}
	}
}
