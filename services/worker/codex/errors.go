package codex

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

type turnError struct {
	Message string `json:"message"`
	Details string `json:"additionalDetails"`
	// Info is a name, or an object with one name that holds an HTTP status.
	Info json.RawMessage `json:"codexErrorInfo"`
}

func (e turnError) text() string {
	if strings.HasPrefix(e.Message, "Reconnecting") && e.Details != "" {
		return e.Details
	}
	return strings.TrimSpace(e.Message + " " + e.Details)
}

func (e turnError) code() job.Code {
	switch strings.Trim(string(e.Info), `"`) {
	case "unauthorized":
		return job.AuthError
	case "usageLimitExceeded", "rateLimitExceeded":
		return job.RateLimited
	case "sandboxError":
		return job.CLIError
	}
	var named map[string]struct {
		Status int `json:"httpStatusCode"`
	}
	_ = json.Unmarshal(e.Info, &named) // any other name is the model's failure
	for _, info := range named {
		return agent.CodeForStatus(info.Status)
	}
	return job.ModelError
}

func outcome(status string, failure turnError) error {
	switch status {
	case "completed":
		return nil
	case "failed":
		return job.Errorf(failure.code(), "%s", failure.text())
	}
	return job.Errorf(job.CLIError, "the turn ended as %q", status)
}

var rateLimitLog = regexp.MustCompile(`retrying sampling request \(\d+/\d+ in ([\d.]+m?s)\).*status: 429`)

func parseRateLimit(logLine string) (job.Event, bool) {
	match := rateLimitLog.FindStringSubmatch(logLine)
	if match == nil {
		return job.Event{}, false
	}
	delay, err := time.ParseDuration(match[1])
	return job.Event{Kind: job.EventRetry, Code: job.RateLimited, Text: agent.DescribeStatus(http.StatusTooManyRequests), Delay: delay}, err == nil
}
