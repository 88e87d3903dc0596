package git

import (
	"context"
	"fmt"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"golang.org/x/mod/semver"

	"github.com/agentshim/agentshim/pkg/config"
)

// Before 2.31 git takes no config from the environment, and before 2.38 it cannot merge without a work tree.
// Before 2.36 an agent's git cannot be led to the worker for the files that its history lacks.
const (
	leastVersion         = "2.31"
	leastVersionOnDemand = "2.36"
	leastVersionToMerge  = "2.38"
)

func isBefore(version, least string) bool { return semver.Compare("v"+version, "v"+least) < 0 }

// Check returns git's version, and says what cannot be done with the git that is here.
func Check(ctx context.Context, settings *config.Settings) (version string, limits []string) {
	version, err := gitcmd.New(settings).Version(ctx)
	switch {
	case err != nil:
		return "", []string{fmt.Sprintf("there are no clones, diffs or pushes: %v", err)}
	case isBefore(version, leastVersion):
		limits = append(limits, fmt.Sprintf("clones, diffs and pushes need git %s or later: upgrade it", leastVersion))
	case isBefore(version, leastVersionToMerge):
		limits = append(limits, "a push cannot merge with other people's commits: upgrade git to "+leastVersionToMerge+" or later")
	}
	return version, limits
}
