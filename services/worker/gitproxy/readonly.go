package gitproxy

import (
	"os"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"
)

// Under the read permission, git cannot keep in .git the old file that it fetches for a partial clone, so log and blame would
// fail. It keeps such files in the CLI's temporary folder instead, which it reads as an alternate.

// ObjectsVariable names more folders in which git looks for objects.
const ObjectsVariable = "GIT_ALTERNATE_OBJECT_DIRECTORIES"

// MakeObjectsDir makes the folder for a CLI that cannot write its repositories, and returns the value of ObjectsVariable.
func MakeObjectsDir(tempDir string) (string, error) {
	dir := objectsDir(tempDir)
	return dir, os.MkdirAll(filepath.Join(dir, "pack"), 0o700)
}

func objectsDir(tempDir string) string { return filepath.Join(tempDir, ".git-objects") }

// readOnlyHelper is the start of the remote helper. It takes over only when git fetches a missing object by itself, which it does
// without negotiation. It speaks gitremote-helpers(7), and fetches by a git for which the two folders of objects have changed places.
func (c gitConfig) readOnlyHelper() string {
	return "kept=" + shellescape.Quote(objectsDir(c.tempDir)) + `
if [ "$GIT_ALTERNATE_OBJECT_DIRECTORIES" = "$kept" ] && [ "$(git config fetch.negotiationAlgorithm)" = noop ]; then
	own=$(git rev-parse --git-path objects)
	wanted=
	while read -r command id _; do
		case $command in
		capabilities) printf 'option\nfetch\n\n' ;;
		option) echo ok ;;
		list) echo ;;
		fetch) wanted="$wanted $id" ;;
		*)
			[ -n "$wanted" ] || exit 0
			printf '%s\n' $wanted | GIT_OBJECT_DIRECTORY=$kept GIT_ALTERNATE_OBJECT_DIRECTORIES=$own \
				git fetch --quiet --stdin --no-tags --no-write-fetch-head --no-auto-gc --recurse-submodules=no "$1" >&2 || exit 1
			wanted=
			echo
			;;
		esac
	done
	exit 0
fi
`
}
