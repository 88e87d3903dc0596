package git

import (
	"context"
	"fmt"
	"regexp"

	"golang.org/x/mod/semver"

	"github.com/agentshim/agentshim/pkg/config"
)

// Before 2.31 git takes no config from the environment, and before 2.38 it cannot merge without a work tree.
const (
	leastVersion        = "2.31"
	leastVersionToMerge = "2.38"
)

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Check returns git's version, and says what cannot be done with the git that is here.
func Check(ctx context.Context, settings *config.Settings) (version string, limits []string) {
	said, err := newRunner(settings).run(ctx, "version")
	version = versionNumber.FindString(said)
	switch {
	case err != nil:
		return "", []string{fmt.Sprintf("there are no clones, diffs or pushes: %v", err)}
	case semver.Compare("v"+version, "v"+leastVersion) < 0:
		limits = append(limits, fmt.Sprintf("clones, diffs and pushes need git %s or later: upgrade it", leastVersion))
	case semver.Compare("v"+version, "v"+leastVersionToMerge) < 0:
		limits = append(limits, "a push cannot merge with other people's commits: upgrade git to "+leastVersionToMerge+" or later")
	}
	return version, limits
}
