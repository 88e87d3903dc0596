package sandbox

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnOldKernelIsNeverUsedInSilence(t *testing.T) {
	for _, c := range []struct {
		version int
		trusted bool
		want    string
	}{
		{0, true, "SHIM_ISOLATION=user"}, {2, true, "SHIM_ISOLATION=user"}, {5, false, "SHIM_TRUSTED_CALLERS"}, {3, true, "<nil>"}, {6, false, "<nil>"},
	} {
		if got := fmt.Sprint(checkVersion(c.version, c.trusted)); !strings.Contains(got, c.want) {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}
