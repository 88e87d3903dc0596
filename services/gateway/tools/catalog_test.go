package tools

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// exampleSets returns what different connections are offered by one catalog. Building that calls nothing of the service.
func exampleSets(t *testing.T) map[string]*Set {
	catalog := NewCatalog(&service.Service{}, "test")
	settings := gatewaytest.Settings(t, nil)
	owner := &service.Caller{Agents: settings.Agents(), Push: true}
	gemini := &service.Caller{Agents: []string{"gemini"}}
	unconfined := gatewaytest.Settings(t, map[string]string{"SHIM_PERMISSION": string(job.Full)})
	return map[string]*Set{
		"owner":       catalog.For(service.Connection{Caller: owner, Settings: settings}),
		"unconfined":  catalog.For(service.Connection{Caller: owner, Settings: unconfined}),
		"gemini":      catalog.For(service.Connection{Caller: gemini, Settings: settings}),
		"only gemini": catalog.For(service.Connection{Caller: gemini, Settings: settings, OnlyAgent: "gemini"}),
		"custom":      catalog.For(service.Connection{Caller: &service.Caller{Agents: []string{"goose"}}, Settings: settings}),
	}
}

func TestEachConnectionIsOfferedItsOwnTools(t *testing.T) {
	const (
		forJobs          = "answer_job apply_changes check_job_status kill_job list_jobs read_job review steer_job wait_for_job "
		forConversations = "best_of get_agent_card list_sessions read_file reset_session rewind_session send_message wait_for_jobs "
	)
	sets := exampleSets(t)
	for name, names := range map[string]string{
		"owner":       forJobs + forConversations + "ask_claude ask_codex ask_gemini push_branch open_pull_request",
		"gemini":      forJobs + forConversations + "ask_gemini",
		"only gemini": forJobs + "ask_gemini",
		"custom":      forJobs + forConversations,
	} {
		var got []string
		for _, tool := range sets[name].Tools {
			if !tool.Unlisted {
				got = append(got, tool.Name)
			}
		}
		slices.Sort(got)
		if want := slices.Sorted(strings.FieldsSeq(names)); !slices.Equal(got, want) {
			t.Errorf("%s is offered %v, want %v", name, got, want)
		}
	}
}

func TestEveryDescriptionIsASentenceAndEveryTypeIsPlain(t *testing.T) {
	for _, set := range exampleSets(t) {
		for _, tool := range set.Tools {
			if !strings.HasSuffix(tool.Description, ".") {
				t.Errorf("%s is described as %q", tool.Name, tool.Description)
			}
			for name, property := range tool.InputSchema().Properties {
				if !strings.HasSuffix(property.Description, ".") || property.Type == "" {
					t.Errorf("%s.%s has the type %q and the description %q", tool.Name, name, property.Type, property.Description)
				}
			}
		}
	}
}

func TestThePermissionsDescriptionStatesTheConnectionsDefault(t *testing.T) {
	sets := exampleSets(t)
	for _, test := range []struct{ set, tool, want string }{
		{"owner", "send_message", "Default: edit."},
		{"owner", "ask_codex", "Default: read."},
		{"unconfined", "ask_codex", "Default: full."},
	} {
		got := sets[test.set].Find(test.tool).InputSchema().Properties["permission"].Description
		if !strings.HasSuffix(got, test.want) {
			t.Errorf("for %s, %s says %q", test.set, test.tool, got)
		}
	}
}

func TestTheInstructionsNameExactlyTheOfferedTools(t *testing.T) {
	sets := exampleSets(t)
	for name, set := range sets {
		words := regexp.MustCompile(`\w+`).FindAllString(set.Instructions, -1)
		for _, tool := range sets["owner"].Tools {
			isOffered := set.Find(tool.Name) != nil
			if !tool.Unlisted && slices.Contains(words, tool.Name) != isOffered {
				t.Errorf("for %s, the instructions are wrong about %s (offered: %v)", name, tool.Name, isOffered)
			}
		}
	}
}
