package sandbox

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/config"
)

func TestARefusalNamesTheChartsValuesAndAContainerNeedsNoLandlock(t *testing.T) {
	settings := &config.Settings{LandlockABI: new(config.Number(0)), ChartValues: "workers.claude"}
	err := Check(settings)
	for _, want := range []string{"no Landlock", "workers.claude.mode=pod", "settings.SHIM_TRUSTED_CALLERS"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Check() = %v, want it to say %q", err, want)
		}
	}
	settings.SandboxSocket = "sandbox"
	if err := Check(settings); err != nil {
		t.Errorf("with a sandbox container, Check() = %v", err)
	}
}
