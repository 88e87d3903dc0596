package record_test

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
)

func TestFingerprintsAreThoseOfTheFirstRelease(t *testing.T) {
	calls := map[string]record.Call{
		"job-turn-with-request-id": {ConversationID: "notes"},
		"job-turn-with-schema":     {ConversationID: "notes"},
		"job-turn-in-a-clone":      {ConversationID: "project"},
		"job-push":                 {ConversationID: "project"},
		"job-task":                 {},
		"job-review":               {ForkFrom: &job.Address{Caller: "token:owner", Agent: "claude", ID: "project"}},
	}
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			j := decode[job.Job](t, released(t, name))
			call.Agent = "claude"
			call.Request = j.Request
			call.Request.Client.Profile = "another"
			wantEqual(t, record.Fingerprint(call), j.Fingerprint)
		})
	}
}

// This fails when job.Request gains a field that hashedRequest lacks.
func TestEachArgumentChangesTheFingerprint(t *testing.T) {
	testenv.SeedRapid(t)
	// These follow from the tool and from the prompt. A client's profile and a caller's ceiling are left out on purpose.
	derived := []string{"Kind", "Preview", "PromptChars", "Client", "Ceiling"}
	rapid.Check(t, func(t *rapid.T) {
		for field := range reflect.TypeFor[job.Request]().Fields() {
			if slices.Contains(derived, field.Name) {
				continue
			}
			var request job.Request
			(&filler{t: t}).fill(reflect.ValueOf(&request).Elem().FieldByIndex(field.Index))
			if record.Fingerprint(record.Call{Request: request}) == record.Fingerprint(record.Call{}) {
				t.Fatalf("the fingerprint ignores %s", field.Name)
			}
		}
	})
}

func TestAskingForAForksHistoryChangesTheFingerprint(t *testing.T) {
	if record.Fingerprint(record.Call{ForkHistory: true}) == record.Fingerprint(record.Call{}) {
		t.Error("the fingerprint ignores ForkHistory")
	}
}
