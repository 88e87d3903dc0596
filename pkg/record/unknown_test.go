package record_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
)

// wantMembers sees what a record has at paths such as "memory.transcript.future". A nil value stands for nothing.
func wantMembers(t *testing.T, value any, want map[string]any) {
	t.Helper()
	root := tree(t, encode(t, value))
	got := map[string]any{}
	for path := range want {
		got[path] = memberAt(root, path)
	}
	wantEqual(t, got, want)
}

// memberAt follows a path through decoded JSON. In a list it goes to the last element.
func memberAt(node any, path string) any {
	for name := range strings.SplitSeq(path, ".") {
		if list, ok := node.([]any); ok {
			node = list[len(list)-1]
		}
		members, _ := node.(map[string]any)
		node = members[name]
	}
	return node
}

func newRef(t failer, owner string) *blob.Ref {
	var ref blob.Ref
	if err := json.Unmarshal(fmt.Appendf(nil, `{"owner":%q,"chunks":[1],"size":3,"sha256":"ab"}`, owner), &ref); err != nil {
		t.Fatalf("%v", err)
	}
	return &ref
}

const futureConversation = `{"format":1,"uid":"u","future":"root","address":{"id":"a","future":"address"},
	"place":{"folder":"f","future":"place","source":{"repo":"r","future":"source"}},
	"memory":{"revision":"1","future":"memory","history":{"future":"history"},
		"transcript":{"packs":1,"future":"chain","head":{"owner":"t","chunks":[1],"size":3,"sha256":"ab","future":"ref"}},
		"pushes":[{"branch":"b","commit":"1","future":"push"}]}}`

func TestUnknownFieldsSurviveATurn(t *testing.T) {
	read := decode[job.Conversation](t, []byte(futureConversation))
	wantEqual(t, read.Address == job.Address{ID: "a"}, true)

	c := *read
	c.Turns++
	c.Workspace = job.Workspace{Folder: "other", Source: read.Workspace.Source}
	checkpoint := read.Checkpoint
	checkpoint.Revision = "2"
	checkpoint.History.Earlier = []job.SavedSession{{Transcript: checkpoint.Transcript}}
	checkpoint.Transcript = job.Chain{Head: newRef(t, "new"), Packs: 2, Format: 2}
	checkpoint.Pushes = append([]job.PushRecord{{Branch: "b", Commit: "2"}}, checkpoint.Pushes...)
	c.Checkpoint = checkpoint

	wantMembers(t, &c, map[string]any{
		"future":                "root",
		"address.future":        "address",
		"place.future":          "place",
		"place.source.future":   "source",
		"memory.future":         "memory",
		"memory.history.future": "history",
		// These have moved, and their fields with them.
		"memory.pushes.future":                          "push",
		"memory.history.earlier.transcript.future":      "chain",
		"memory.history.earlier.transcript.head.future": "ref",
		// These are new.
		"memory.transcript.future":      nil,
		"memory.transcript.head.future": nil,
	})
	wantEqual(t, strings.Count(string(encode(t, &c)), `"push"`), 1)
	wantEqual(t, read, decode[job.Conversation](t, []byte(futureConversation)))
}

const futureJob = `{"format":2,"id":"a","future":9007199254740993,
	"request":{"future":"request","prompt":{"inline":"same","future":"prompt"}},
	"replacement":{"uid":"u","future":"replacement"},
	"stop":{"code":"killed","future":"stop"},"result":{"future":"result"}}`

func TestUnknownFieldsOfAJobStayWithTheirObjects(t *testing.T) {
	j := decode[job.Job](t, []byte(futureJob))
	j.State = job.Running
	j.Request.Preview = "edited"
	wantMembers(t, j, map[string]any{
		"future":                json.Number("9007199254740993"),
		"request.future":        "request",
		"request.prompt.future": "prompt",
		"replacement.future":    "replacement",
		"stop.future":           "stop",
		"result.future":         "result",
	})
	wantMembers(t, j.Replacement, map[string]any{"future": "replacement"})

	j.Replacement = nil
	j.Stop = &job.Error{Code: job.Timeout}
	j.Result = job.Result{Output: job.Text{Inline: "same"}}
	wantMembers(t, j, map[string]any{"replacement": nil, "stop.future": nil, "result.future": nil, "result.output.future": nil})
}

func TestAKnownFieldInAnotherLetterCaseIsNotWrittenBack(t *testing.T) {
	c := decode[job.Conversation](t, []byte(`{"format":1,"Turns":1,"future":true}`))
	c.Turns++
	wantMembers(t, c, map[string]any{"turns": json.Number("2"), "Turns": nil})
}

// filler fills records at random. It goes by reflection, so that it also covers the fields that are added later.
// No two strings or numbers are alike, as no two stored packs or commits are.
type filler struct {
	t    *rapid.T
	last int
}

func (f *filler) fill(value reflect.Value) {
	f.last++
	switch value.Interface().(type) {
	case time.Time:
		value.Set(reflect.ValueOf(time.Unix(int64(f.last), 0).UTC()))
		return
	case *blob.Ref:
		value.Set(reflect.ValueOf(newRef(f.t, fmt.Sprint(f.last))))
		return
	case job.Permission:
		value.SetString(string(job.Edit))
		return
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(fmt.Sprintf("<\"é%d\n", f.last))
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int, reflect.Int64:
		value.SetInt(int64(f.last))
	case reflect.Float64:
		value.SetFloat(float64(f.last) / 3)
	case reflect.Map:
		value.Set(reflect.ValueOf(map[string]string{"key": fmt.Sprint(f.last)}))
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		f.fill(value.Elem())
	case reflect.Slice:
		for range rapid.IntRange(1, 2).Draw(f.t, "length") {
			value.Set(reflect.Append(value, reflect.Zero(value.Type().Elem())))
			f.fill(value.Index(value.Len() - 1))
		}
	case reflect.Struct:
		f.fillStruct(value)
	default:
		f.t.Fatalf("cannot fill a %v", value.Type())
	}
}

// fillStruct fills the first field, so that the struct is like no other, and some of the rest. Every job has a request.
func (f *filler) fillStruct(value reflect.Value) {
	for i := range value.NumField() {
		field := value.Type().Field(i)
		isStored := field.Tag.Get("json") != "-"
		if isStored && (i == 0 || field.Name == "Request" || rapid.Bool().Draw(f.t, field.Name)) {
			f.fill(value.Field(i))
		}
	}
	if workspace, ok := value.Addr().Interface().(*job.Workspace); ok {
		workspace.Pinned = workspace.Pinned && workspace.UserFolder() != ""
		workspace.Private = workspace.Private && workspace.Directory == ""
	}
}

func drawRecord[T any](t *rapid.T) *T {
	var value T
	(&filler{t: t}).fill(reflect.ValueOf(&value).Elem())
	return &value
}

// addFutureFields gives some of the objects in decoded JSON a member that no struct has.
func addFutureFields(t *rapid.T, node any, path string) {
	switch node := node.(type) {
	case []any:
		for i, element := range node {
			addFutureFields(t, element, fmt.Sprint(path, i))
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(node)) {
			addFutureFields(t, node[name], path+"."+name)
		}
		if rapid.Bool().Draw(t, path) {
			node["future"] = path
		}
	}
}

// withHeaderFirst encodes decoded JSON so that it begins with its format.
func withHeaderFirst(t failer, members map[string]any) []byte {
	fields := maps.Clone(members)
	delete(fields, "format")
	payload, err := json.Marshal(fields)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return fmt.Appendf(nil, `{"format":%v,%s`, members["format"], payload[1:])
}

func wantRoundTrips[T any](t *rapid.T) {
	value := drawRecord[T](t)
	stored := encode(t, value)
	if got := decode[T](t, stored); !reflect.DeepEqual(got, value) {
		t.Fatalf("%s was read as\n%+v, want\n%+v", stored, got, value)
	}
	future := tree(t, stored)
	addFutureFields(t, future, "")
	rewritten := tree(t, encode(t, decode[T](t, withHeaderFirst(t, future))))
	if !reflect.DeepEqual(rewritten, future) {
		wantEqual(t, rewritten, future) // cmp is slow, so it only explains
	}
}

func TestAnyRecordIsReadBackAndKeepsAnyUnknownField(t *testing.T) {
	testenv.SeedRapid(t)
	t.Run("job", rapid.MakeCheck(wantRoundTrips[job.Job]))
	t.Run("conversation", rapid.MakeCheck(wantRoundTrips[job.Conversation]))
}

// A worker's copy of a checkpoint dates from its claim, and the record may have been rewritten since, with its members in another order.
func TestAChainKeepsItsUnknownFieldsThoughItsReferenceIsReordered(t *testing.T) {
	stored := `{"format":1,"memory":{"transcript":{"head":{"size":1,"owner":"o"},"future":true}}}`
	var atClaim, atFinish job.Conversation
	testenv.Must(t, record.Decode([]byte(stored), &atClaim))
	testenv.Must(t, record.Decode(encode(t, &atClaim), &atFinish))

	atFinish.Checkpoint = atClaim.Checkpoint
	finished, err := record.Encode(&atFinish)
	if err != nil || !strings.Contains(string(finished), `"future":true`) {
		t.Errorf("the record is %s (%v), want it to keep the field \"future\"", finished, err)
	}
}
