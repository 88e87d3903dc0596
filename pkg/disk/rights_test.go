package disk

import (
	"io/fs"
	"os"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestLimitedRightsGoByTheOwnerTheGroupOrTheRest(t *testing.T) {
	dir := testenv.Dir(t)
	for _, mode := range []fs.FileMode{0o700, 0o750, 0o755, 0o777} {
		testenv.Must(t, os.Chmod(dir, mode))
		info, err := os.Stat(dir)
		testenv.Must(t, err)
		_, user, group := Ownership(info)
		for rights, readsFrom := range map[Rights]fs.FileMode{
			{}: 0o700,
			{isLimited: true, user: user, group: group + 1}:     0o700,
			{isLimited: true, user: user + 1, group: group}:     0o750,
			{isLimited: true, user: user + 1, group: group + 1}: 0o755,
		} {
			mayWrite := readsFrom == 0o700 || mode == 0o777
			if rights.MayRead(info) != (mode >= readsFrom) || rights.MayWriteIn(info) != mayWrite {
				t.Errorf("with the mode %o, %+v reads: %v, writes: %v", mode, rights, rights.MayRead(info), rights.MayWriteIn(info))
			}
		}
	}
}
