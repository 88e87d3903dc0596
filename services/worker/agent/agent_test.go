package agent

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestPickTakesExactNamesAndPrefixes(t *testing.T) {
	host := Host{Env: map[string]string{"LANG": "a", "LANGUAGE": "b", "LC_ALL": "c", "XLC_ALL": "d"}}
	want := map[string]string{"LANG": "a", "LC_ALL": "c"}
	if diff := cmp.Diff(want, host.Pick("LANG", "LC_*", "UNSET")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestResolvedMCPServersAreOrderedCopiesWithNothingNil(t *testing.T) {
	launch := Launch{MCPServers: map[string]config.MCPServer{
		"web":   {URL: "https://mcp.test", Headers: map[string]string{"Key": "k"}},
		"files": {Command: []string{"serve", "--all"}, Env: map[string]string{"A": "1"}},
		"bare":  {Command: []string{"serve"}},
	}}
	none := map[string]string{}
	want := []MCPServer{
		{Name: "bare", Headers: none, Program: "serve", Args: []string{}, Env: none},
		{Name: "files", Headers: none, Program: "serve", Args: []string{"--all"}, Env: map[string]string{"A": "1"}},
		{Name: "web", URL: "https://mcp.test", Headers: map[string]string{"Key": "k"}, Args: []string{}, Env: none},
	}
	changed := launch.ResolveMCPServers()[1]
	changed.Env["A"] = "changed"
	changed.Args[0] = "changed"
	if diff := cmp.Diff(want, launch.ResolveMCPServers()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSettingsAreReadAsUsersSaveThem(t *testing.T) {
	file := filepath.Join(t.TempDir(), "settings.json")
	var settings struct{ Model string }
	if err := ReadSettings(file, UnmarshalJSONC, &settings); err != nil {
		t.Errorf("a missing file gave %v", err)
	}
	for content, want := range map[string]string{"": "", "\ufeff{\r\n\"model\": \"m\", // mine\r\n} // the end": "m"} {
		settings.Model = ""
		testenv.Write(t, file, content)
		if err := ReadSettings(file, UnmarshalJSONC, &settings); err != nil || settings.Model != want {
			t.Errorf("%q gave the model %q and the error %v, want %q", content, settings.Model, err, want)
		}
	}
}

func TestAFaultySettingsFileIsNamedButNotQuoted(t *testing.T) {
	file := filepath.Join(t.TempDir(), "settings.json")
	testenv.Write(t, file, `{"key": hunter2}`)
	err := ReadSettings(file, UnmarshalJSONC, new(any))
	if err == nil || !strings.Contains(err.Error(), file) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error is %v", err)
	}
}

func TestWaitToRetryAnnouncesTheWaitAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tooLong := errors.New("too long")
		ctx, cancel := context.WithTimeoutCause(t.Context(), 90*time.Second, tooLong)
		defer cancel()
		began := time.Now()
		var announcedAt []time.Duration
		emit := func(job.Event) { announcedAt = append(announcedAt, time.Since(began)) }
		retry := job.Event{Kind: job.EventRetry, Delay: time.Minute}

		testenv.Must(t, WaitToRetry(ctx, retry, emit))
		if err := WaitToRetry(ctx, retry, emit); !errors.Is(err, tooLong) {
			t.Errorf("the second wait ended with %v, want the context's cause", err)
		}
		if diff := cmp.Diff([]time.Duration{0, time.Minute}, announcedAt); diff != "" {
			t.Errorf("the times of the events (-want +got):\n%s", diff)
		}
	})
}
