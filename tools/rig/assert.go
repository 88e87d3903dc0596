package rig

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Equal ends the test unless got and want are the same.
func Equal[Value any](t testenv.T, got, want Value) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.2000s, want %.2000s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// Contains ends the test unless text holds each of the parts.
func Contains(t testenv.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in %.1500q", part, text)
		}
	}
}

// Lacks ends the test if text holds any of the parts.
func Lacks(t testenv.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Fatalf("%q should not be in %.600q", part, text[max(0, at-200):])
		}
	}
}
