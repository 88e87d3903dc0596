package job_test

import (
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestPermissionsAreOrdered(t *testing.T) {
	ordered := []job.Permission{job.Read, job.Edit, job.Full}
	for i, a := range ordered {
		for j, b := range ordered {
			if got := a.Exceeds(b); got != (i > j) {
				t.Errorf("%s.Exceeds(%s) = %v", a, b, got)
			}
		}
	}
}

func TestAPermissionIsReadAsPeopleTypeIt(t *testing.T) {
	for want, text := range map[job.Permission]string{job.Read: "read", job.Full: " FULL\r\n", "": ""} {
		var got job.Permission
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("UnmarshalText(%q) gave %q, %v, want %q", text, got, err, want)
		}
	}
	if err := new(job.Permission).UnmarshalText([]byte("write")); err == nil {
		t.Error(`"write" passed for a permission`)
	}
}

func TestTheTurnVariableCarriesACeilingAndADepth(t *testing.T) {
	ceiling, depth, err := job.DecodeTurn(job.EncodeTurn(job.Edit, 2))
	wantEqual(t, []any{ceiling, depth, err}, []any{job.Edit, 2, nil})
	ceiling, depth, err = job.DecodeTurn("")
	wantEqual(t, []any{ceiling, depth, err}, []any{job.Full, 0, nil})
	for _, value := range []string{"edit", "root 1", "edit 0", "edit -1", " "} {
		if _, _, err := job.DecodeTurn(value); err == nil {
			t.Errorf("DecodeTurn(%q) succeeded", value)
		}
	}
}
