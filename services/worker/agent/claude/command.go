package claude

import (
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// outputEndBytes is more than an event keeps.
const outputEndBytes = 16 << 10

// commandReport comes with the result of a command that the CLI does not count as failed.
type commandReport struct {
	// Meaning is set if the exit code was not 0, as when grep finds nothing.
	Meaning string `json:"returnCodeInterpretation"`
	// BackgroundID is set if the command still runs.
	BackgroundID string `json:"backgroundTaskId"`
	// OutputPath is the file with an output that is too long for the result, which then has only its start.
	OutputPath string `json:"persistedOutputPath"`
}

var exitCodeLine = regexp.MustCompile(`^Exit code (\d+)\n?`)

// commandOutcome reads the result of a call of Bash. The exit code is nil if that does not tell it.
func commandOutcome(launch agent.Launch, result block, report commandReport) (exitCode *int, output string) {
	if match := exitCodeLine.FindStringSubmatch(result.Result); match != nil && result.IsError {
		code, _ := strconv.Atoi(match[1]) // These are digits.
		return &code, result.Result[len(match[0]):]
	}
	if !result.IsError && report.Meaning == "" && report.BackgroundID == "" {
		exitCode = new(0)
	}
	if report.OutputPath == "" {
		return exitCode, result.Result
	}
	name, _ := filepath.Rel(launch.Home, report.OutputPath) // Nothing is read from elsewhere.
	return exitCode, string(agent.ReadEnd(launch.Home, name, outputEndBytes))
}
