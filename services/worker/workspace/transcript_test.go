package workspace

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

func TestWhichTranscriptsCountAsDamaged(t *testing.T) {
	const before = "first turn\n"
	for name, test := range map[string]struct {
		after      string
		isDatabase bool
		noResponse bool
		blame      string
		want       string
	}{
		"it has grown":               {after: before + "second turn\n"},
		"nothing was written":        {after: before, want: "left no transcript"},
		"there was nothing to write": {after: before, noResponse: true},
		"a database of one size":     {after: before, isDatabase: true},
		"a tested version cut it":    {after: "summary"},
		"an untested version cut it": {after: "summary", blame: ". It is untested", want: "cut down its transcript"},
	} {
		home := t.TempDir()
		transcript := &Transcript{tree: &snapshot.Tree{Anchor: home, Dir: "sessions", Logs: !test.isDatabase}}
		testenv.Write(t, home+"/sessions/log", before)
		watch := transcript.Watch(nil)
		testenv.Write(t, home+"/sessions/log", test.after)
		damage := watch.Damage(!test.noResponse, func() string { return test.blame })
		if (damage == nil) != (test.want == "") || damage != nil && !strings.Contains(damage.Detail, test.want) {
			t.Errorf("%s: the damage is %v, want %q", name, damage, test.want)
		}
	}
}
