package telemetry_test

import (
	"errors"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

func TestASecretIsMaskedInAValueOfAnyType(t *testing.T) {
	const secret = "the-s3cret-value"
	type settings struct{ Token string }
	values := map[string]any{
		"text":    secret,
		"error":   errors.New(secret),
		"list":    []string{"--token", secret},
		"map":     map[string]string{"token": secret},
		"struct":  &settings{Token: secret},
		"URL":     &url.URL{Scheme: "nats", User: url.User(secret), Host: "host"},
		"group":   slog.GroupValue(slog.Any("list", []string{secret})),
		"bytes":   []byte(secret),
		"nesting": []*settings{{Token: secret}},
	}
	for _, asJSON := range []bool{false, true} {
		for name, value := range values {
			var log strings.Builder
			telemetry.NewLogger(&log, slog.LevelInfo, asJSON, redact.Secrets{secret}).Info("message", "value", value)
			if strings.Contains(log.String(), secret) {
				t.Errorf("a secret in a %s is logged as %s", name, &log)
			}
		}
	}
}

func TestAListWithNoSecretKeepsItsShape(t *testing.T) {
	var log strings.Builder
	telemetry.NewLogger(&log, slog.LevelInfo, true, redact.Secrets{"the-s3cret-value"}).Info("message", "agents", []string{"a", "b"})
	if !strings.Contains(log.String(), `"agents":["a","b"]`) {
		t.Error(&log)
	}
}
