package agent

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// CodeForStatus returns the code of a turn that failed with this HTTP status of the model API.
func CodeForStatus(status int) job.Code {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return job.AuthError
	case http.StatusTooManyRequests:
		return job.RateLimited
	}
	return job.ModelError
}

// RefusesContent reports whether a model API's HTTP status blames the request itself, so that
// sending it again cannot help.
func RefusesContent(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}

// DescribeStatus puts a model API's HTTP status in words. Zero means that no response came.
func DescribeStatus(status int) string {
	if status == 0 {
		return "the model API cannot be reached"
	}
	return strings.TrimSpace(fmt.Sprintf("the model API answered %d %s", status, http.StatusText(status)))
}
