package redact_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/redact"
)

func TestASecretIsMaskedHoweverItsTextIsCut(t *testing.T) {
	testenv.SeedRapid(t)
	secrets := redact.Secrets{"sk-sk-secret", "password"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"sk-", "secret", "pass", "word", " ", "한"})).Draw(t, "words"), "")
		var shown, held string
		for rest := text; rest != ""; {
			size := rapid.IntRange(1, len(rest)).Draw(t, "size")
			var safe string
			safe, held = secrets.Split(held + rest[:size])
			shown += safe
			rest = rest[size:]
		}
		if shown+held != secrets.String(text) {
			t.Fatalf("%q came out as %q", text, shown+held)
		}
	})
}
