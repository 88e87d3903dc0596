package record_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
)

// released returns a record that the first release wrote. These come from its store, after the history in tools/upgrade.
func released(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "released", name+".json"))
	testenv.Must(t, err)
	return []byte(strings.TrimSpace(string(data)))
}

// releasedNames lists the records whose names begin with prefix.
func releasedNames(t testing.TB, prefix string) []string {
	paths, err := filepath.Glob(filepath.Join("testdata", "released", prefix+"*.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no released record is called %s*: %v", prefix, err)
	}
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = strings.TrimSuffix(filepath.Base(path), ".json")
	}
	return names
}

// failer is what *testing.T and *rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func decode[T any](t failer, data []byte) *T {
	t.Helper()
	var value T
	if err := record.Decode(data, &value); err != nil {
		t.Fatalf("Decode(%s): %v", data, err)
	}
	return &value
}

func encode(t failer, value any) []byte {
	t.Helper()
	data, err := record.Encode(value)
	if err != nil {
		t.Fatalf("Encode(%+v): %v", value, err)
	}
	return data
}

func tree(t failer, data []byte) map[string]any {
	t.Helper()
	var root map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&root); err != nil {
		t.Fatalf("parse %s: %v", data, err)
	}
	return root
}

func wantEqual(t failer, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func TestAReleasedJobIsWrittenBackWithOnlyItsKindAdded(t *testing.T) {
	for _, name := range releasedNames(t, "job-") {
		t.Run(name, func(t *testing.T) {
			stored := released(t, name)
			j := decode[job.Job](t, stored)
			kind := strings.Split(name, "-")[1]
			wantEqual(t, j.Request.Kind, job.Kind(kind))
			wantEqual(t, j.Request.Prompt.Size(), int64(j.Request.PromptChars))
			wantEqual(t, j.Unknown, job.UnknownFields(nil))

			want := tree(t, stored)
			want["request"].(map[string]any)["kind"] = kind
			wantEqual(t, tree(t, encode(t, j)), want)
		})
	}
}

func TestAReleasedConversationIsWrittenBackAsItWas(t *testing.T) {
	for _, name := range releasedNames(t, "conversation-") {
		t.Run(name, func(t *testing.T) {
			stored := released(t, name)
			c := decode[job.Conversation](t, stored)
			wantEqual(t, c.Unknown, job.UnknownFields(nil))
			wantEqual(t, tree(t, encode(t, c)), tree(t, stored))
		})
	}
}

func TestAReleasedLinkIsWrittenBackAsItWas(t *testing.T) {
	stored := released(t, "link")
	wantEqual(t, string(encode(t, decode[job.IdempotencyLink](t, stored))), string(stored))
}

func TestARecordWithNoFieldsIsValidJSON(t *testing.T) {
	data := encode(t, &struct{}{})
	wantEqual(t, string(data), `{"format":1}`)
	decode[struct{}](t, data)
}

func TestANewerFormatIsRefusedWhateverFollowsItsHeader(t *testing.T) {
	for _, data := range []string{`{"format":9,"id":"a"}`, `{"format":10,"id":7}`, "{\"format\":9\x00\xa1binary"} {
		if err := record.Decode([]byte(data), &job.Job{}); !errors.Is(err, record.ErrNewerFormat) {
			t.Errorf("Decode(%q) = %v, want ErrNewerFormat", data, err)
		}
	}
}

func TestADamagedRecordIsAnError(t *testing.T) {
	damaged := []string{
		``,
		`null`,
		`{"id":"a","format":1}`,
		`{"format":0,"id":"a"}`,
		`{"format":"1"}`,
		`{"format":1.5,"id":"a"}`,
		`{"format":1,"id":"a"`,
		`{"format":1,"id":"a"}{}`,
		`{"format":1,"id":7}`,
		`{"format":2,"replacement":{"uid":7}}`,
	}
	for _, data := range damaged {
		if err := record.Decode([]byte(data), &job.Job{}); err == nil || errors.Is(err, record.ErrNewerFormat) {
			t.Errorf("Decode(%q) = %v, want an error that says it cannot be read", data, err)
		}
	}
}

func TestAJobHasTheLowestFormatThatHoldsIt(t *testing.T) {
	keepCommits := job.Request{Kind: job.KindPush, Push: &job.Push{KeepCommits: true}}
	began := time.Now()
	tests := map[string]struct {
		job    job.Job
		format string
	}{
		"no prompt":                 {job.Job{}, "1"},
		"one text":                  {job.Job{Request: job.Request{Prompt: job.TextPrompt("a")}}, "1"},
		"a plain push":              {job.Job{State: job.Dispatched, Request: job.Request{Push: &job.Push{}}}, "1"},
		"keep_commits, queued":      {job.Job{State: job.Queued, Request: keepCommits}, "1"},
		"keep_commits, dispatched":  {job.Job{State: job.Dispatched, Request: keepCommits}, "2"},
		"keep_commits, completed":   {job.Job{State: job.Completed, Request: keepCommits}, "1"},
		"a replacement":             {job.Job{Replacement: &job.Conversation{}}, "2"},
		"two texts":                 {job.Job{Request: job.Request{Prompt: job.TextPrompt("a", "b")}}, "3"},
		"several repositories":      {job.Job{Request: job.Request{Sources: []job.Source{{Repo: "a"}}}}, "4"},
		"a push of one of them":     {job.Job{State: job.Queued, Request: job.Request{Push: &job.Push{Repo: "a"}}}, "4"},
		"their changes":             {job.Job{Result: job.Result{Changes: &job.Changes{Bases: []job.BaseCommit{{}}}}}, "4"},
		"a hold on a base":          {job.Job{HeldBases: []string{"a"}}, "4"},
		"a fork as its replacement": {job.Job{Replacement: &job.Conversation{Inherited: job.Inheritance{From: []string{"a"}}}}, "4"},
		"isolate":                   {job.Job{State: job.Queued, Request: job.Request{Isolate: true}}, "5"},
		"an apply":                  {job.Job{Request: job.Request{Apply: &job.Apply{}}}, "5"},
		"a later turn in a copy":    {job.Job{Result: job.Result{Origin: "/a"}}, "5"},
		"a copy as its replacement": {job.Job{Replacement: &job.Conversation{Workspace: job.Workspace{Origin: "/a"}}}, "5"},
		"a step":                    {job.Job{State: job.Running, StartedAt: began, Step: &job.Step{}}, "1"},
		"an interrupted turn":       {job.Job{State: job.Dispatched, StartedAt: began}, "6"},
		"a deferred turn":           {job.Job{State: job.Deferred, StartedAt: began}, "6"},
		"a turn about to go on":     {job.Job{State: job.Claimed, StartedAt: began}, "6"},
		"a resumed turn, ended":     {job.Job{State: job.Failed, StartedAt: began, Resumption: job.Resumption{Count: 1}}, "1"},
		"on_worker_lost, queued":    {job.Job{State: job.Queued, Request: job.Request{OnWorkerLost: job.FailTurn}}, "6"},
		"on_worker_lost, completed": {job.Job{State: job.Completed, Request: job.Request{OnWorkerLost: job.FailTurn}}, "1"},
		"an attachment":             {job.Job{Request: job.Request{Prompt: job.Prompt{{Type: job.ImagePart}}}}, "7"},
		"interactive, queued":       {job.Job{State: job.Queued, Request: job.Request{Interactive: true}}, "7"},
		"interactive, never asked":  {job.Job{State: job.Completed, Request: job.Request{Interactive: true}}, "1"},
		"a steer":                   {job.Job{State: job.Completed, Inbox: job.Inbox{Messages: []job.Message{{}}}}, "7"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			header, _, _ := strings.Cut(string(encode(t, &test.job)), ",")
			wantEqual(t, header, `{"format":`+test.format)
		})
	}
}

func TestAConversationHasAHigherFormatOnlyIfTheFirstReleaseWouldHarmIt(t *testing.T) {
	tests := map[string]struct {
		conversation job.Conversation
		format       string
	}{
		"an empty folder":      {job.Conversation{Compactions: []int{1}}, "1"},
		"the release's clone":  {job.Conversation{Workspace: job.Workspace{Source: job.Source{Repo: "a"}}}, "1"},
		"a base":               {job.Conversation{Checkpoint: job.Checkpoint{Bases: []job.Mount{{}}}}, "4"},
		"several repositories": {job.Conversation{Workspace: job.Workspace{Sources: []job.Source{{Repo: "a"}}}}, "4"},
		"a fork":               {job.Conversation{Inherited: job.Inheritance{From: []string{"a"}}}, "4"},
		"a fork's source":      {job.Conversation{Forked: true}, "4"},
		"a copy":               {job.Conversation{Workspace: job.Workspace{Origin: "/a"}}, "5"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			header, _, _ := strings.Cut(string(encode(t, &test.conversation)), ",")
			wantEqual(t, header, `{"format":`+test.format)
		})
	}
}

// These files have each field that came with their format.
func TestRecordsOfLaterFormatsAreWrittenBackAsTheyWere(t *testing.T) {
	for _, name := range []string{"format4/conversation", "format5/conversation"} {
		stored, err := os.ReadFile("testdata/" + name + ".json")
		testenv.Must(t, err)
		c := decode[job.Conversation](t, stored)
		wantEqual(t, c.Unknown, job.UnknownFields(nil))
		wantEqual(t, tree(t, encode(t, c)), tree(t, stored))
	}
	for _, name := range []string{"format4/job", "format5/job", "format6/job"} {
		stored, err := os.ReadFile("testdata/" + name + ".json")
		testenv.Must(t, err)
		j := decode[job.Job](t, stored)
		wantEqual(t, j.Unknown, job.UnknownFields(nil))
		wantEqual(t, tree(t, encode(t, j)), tree(t, stored))
	}
}

// The first release decodes the announcement of a job's end without looking at its format.
func TestAPromptOfPartsDoesNotBreakTheFirstReleasesDecoder(t *testing.T) {
	var old struct{ Request struct{ Prompt job.Text } }
	testenv.Must(t, json.Unmarshal(encode(t, &job.Job{Request: job.Request{Prompt: job.TextPrompt("a", "b")}}), &old))
}

func FuzzDecode(f *testing.F) {
	for _, name := range releasedNames(f, "") {
		f.Add(released(f, name))
	}
	f.Add([]byte(`{"format":3,"x":1,"request":{"parts":[{"type":"a","y":[]}]},"replacement":{"place":{"pinned":true,"z":{}}}}`))
	f.Add([]byte(`{"format":1,"memory":{"pushes":[{"commit":"a","x":1}],"pushed":["a"],"history":{"earlier":[{"y":2}]}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		wantStable[job.Job](t, data)
		wantStable[job.Conversation](t, data)
	})
}

// wantStable sees that whatever can be read and written can then be read again, and that rewriting it does not go on changing it.
func wantStable[T any](t *testing.T, data []byte) {
	var value T
	if record.Decode(data, &value) != nil {
		return
	}
	written, err := record.Encode(&value)
	if err != nil {
		return // encoding/json reads some times that it cannot write
	}
	normalized := encode(t, decode[T](t, written))
	wantEqual(t, tree(t, encode(t, decode[T](t, normalized))), tree(t, normalized))
}

// BenchmarkRecords compares this package with encoding/json alone, on records that have no unknown fields.
func BenchmarkRecords(b *testing.B) {
	b.Run("job", func(b *testing.B) { benchmarkRecord[job.Job](b, "job-turn-in-a-clone") })
	b.Run("conversation", func(b *testing.B) { benchmarkRecord[job.Conversation](b, "conversation-project") })
}

func benchmarkRecord[T any](b *testing.B, name string) {
	data := released(b, name)
	value := decode[T](b, data)
	plain, err := json.Marshal(value)
	testenv.Must(b, err)
	steps := []struct {
		name string
		run  func() error
	}{
		{"Decode", func() error { return record.Decode(data, new(T)) }},
		{"json.Unmarshal", func() error { return json.Unmarshal(plain, new(T)) }},
		{"Encode", func() error { return errorOf(record.Encode(value)) }},
		{"json.Marshal", func() error { return errorOf(json.Marshal(value)) }},
	}
	for _, step := range steps {
		b.Run(step.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				testenv.Must(b, step.run())
			}
		})
	}
}

func errorOf(_ []byte, err error) error { return err }
