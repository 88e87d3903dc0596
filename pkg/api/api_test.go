package api

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// fill gives every field of a value something other than its zero, so that none is left out of the JSON.
func fill(value reflect.Value) {
	if value.Type() == reflect.TypeFor[json.RawMessage]() {
		value.SetBytes([]byte("{}"))
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem())
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0))
	case reflect.Array:
		fill(value.Index(0))
	case reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i))
		}
	case reflect.String:
		value.SetString("x")
	case reflect.Bool:
		value.SetBool(true)
	default:
		value.Set(reflect.ValueOf(1).Convert(value.Type()))
	}
}

// The gateway and its clients share these types, so most tests would not notice a renamed field. Users' programs would.
// testdata/wire.json has each type twice: with every field set, and empty, which shows the fields that are always present.
func TestTheJSONNamesStayAsTheyAre(t *testing.T) {
	shapes := map[string][2]any{}
	for _, empty := range []any{
		SendMessage{}, Ask{}, Review{}, PushBranch{}, ListSessions{}, ResetSession{}, GetAgentCard{},
		OpenPullRequest{}, BestOf{}, BestOfResult{}, Notification{},
		KillJob{}, ListJobs{}, ReadJob{}, ReadFile{}, WaitForJob{}, WaitForJobs{}, ApplyChanges{}, ApplyResult{},
		SteerJob{}, SteerResult{}, AnswerJob{}, RewindSession{}, RewindResult{},
		Turn{}, Handle{}, JobStatus{}, WaitedJobs{}, TextPage{}, StructuredAnswer{}, ReviewResult{}, PushResult{}, JobUpdate{},
		SessionList{}, ResetResult{}, Card{}, Overview{}, UsageRow{},
		Failure{}, WhoAmI{}, Ticket{}, OAuthClient{}, ToolResult{}, Origin{},
	} {
		full := reflect.New(reflect.TypeOf(empty)).Elem()
		fill(full)
		shapes[full.Type().Name()] = [2]any{full.Interface(), empty}
	}
	encoded, err := json.Marshal(shapes)
	if err != nil {
		t.Fatal(err)
	}
	golden, err := os.ReadFile("testdata/wire.json")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(decode(t, golden), decode(t, encoded)); diff != "" {
		t.Errorf("the JSON differs from testdata/wire.json (-want +got):\n%s", diff)
	}
}

func decode(t *testing.T, encoded []byte) any {
	var value any
	if err := json.Unmarshal(encoded, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// A client and an engine of different versions meet on the local socket.
func TestTheLocalSocketsHeadersStayAsTheyAre(t *testing.T) {
	got := []string{OriginHeader, VersionHeader, LeavingHeader, BrowserHeader}
	want := []string{"Agentshim-Origin", "Agentshim-Version", "Agentshim-Leaving", "Agentshim-Browser"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnOriginNeedsAnAbsoluteFolder(t *testing.T) {
	for folder, isValid := range map[string]bool{t.TempDir(): true, "relative": false, "": false} {
		header, err := Origin{Folder: folder}.Encode()
		if err != nil {
			t.Fatal(err)
		}
		origin, err := DecodeOrigin(header)
		if (err == nil) != isValid || isValid && origin.Folder != folder {
			t.Errorf("the folder %q gives %+v, %v", folder, origin, err)
		}
	}
}
