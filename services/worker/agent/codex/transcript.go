package codex

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// transcript is the thread's file. Its format is the CLI's own, so we read it only for what the CLI
// does not announce, and never write it. If it cannot be read, it counts as empty.
type transcript struct {
	home string
	// path is absolute, and lies in home.
	path string
}

// recorded is what a stretch of the transcript shows.
type recorded struct {
	// usage includes a compaction by the API, and the last response before the CLI died.
	usage job.Usage
	// runningScripts counts the scripts that the model has started, to call tools, and has not waited for to their end.
	runningScripts int
	// refusals are the calls that the CLI has refused without asking us.
	refusals []refusal
	// lastCall is the start of the latest tool call's line.
	lastCall string
}

// refusal is a call that would have left the sandbox.
type refusal struct {
	// paths are the files of a patch. A command has none.
	paths   []string
	command string
}

// These match inside a line of JSON, which may hold a script that holds JSON in turn.
var (
	patchedFile   = regexp.MustCompile(`\*\*\* (?:Add File|Update File|Delete File|Move to): ([^\\"]+)`)
	calledCommand = regexp.MustCompile(`cmd\\*"?: ?\\*["'](.*?)\\*["'][,}]`)
)

func refusedCommand(call string) refusal {
	match := calledCommand.FindStringSubmatch(call)
	if match == nil {
		return refusal{}
	}
	return refusal{command: match[1]}
}

func refusedPatch(call string) refusal {
	var paths []string
	for _, match := range patchedFile.FindAllStringSubmatch(call, -1) {
		paths = append(paths, match[1])
	}
	return refusal{paths: paths}
}

// isResult implements agent.Description.IsResult. The calls that a script makes have IDs of the CLI's own, which no line has.
func isResult(line []byte, callID string) bool {
	if !bytes.Contains(line, []byte(`_output"`)) || !bytes.Contains(line, []byte(`"type":"response_item"`)) {
		return false
	}
	return !strings.HasPrefix(callID, "call_") || bytes.Contains(line, []byte(`"`+callID+`"`))
}

func (t transcript) size() int64 {
	info, err := os.Stat(t.path)
	if err != nil {
		return 0 // The first turn creates the file.
	}
	return info.Size()
}

// readAfter reads what has been added since the file had that size.
func (t transcript) readAfter(offset int64) recorded {
	file, err := t.open()
	if err != nil {
		return recorded{}
	}
	defer file.Close()
	const maxTurnBytes = 1 << 30
	return readRecords(io.NewSectionReader(file, offset, maxTurnBytes))
}

// open follows no link out of the home and waits on no pipe, since an agent can replace the file.
func (t transcript) open() (*os.File, error) {
	name, err := filepath.Rel(t.home, t.path)
	if err != nil {
		return nil, err
	}
	home, err := os.OpenRoot(t.home)
	if err != nil {
		return nil, err
	}
	defer home.Close()
	return disk.OpenToRead(home, name)
}

// readRecords looks only at the start of each line, since one may hold a whole prompt.
func readRecords(lines io.Reader) recorded {
	var found recorded
	reader := bufio.NewReaderSize(lines, 8<<10)
	for {
		start, err := reader.ReadSlice('\n')
		found.add(start)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = reader.ReadSlice('\n')
		}
		if err != nil {
			return found
		}
	}
}

// add takes the start of a line. It searches the bytes, since a line that has been cut short is not JSON.
func (r *recorded) add(line []byte) {
	has := func(text string) bool { return bytes.Contains(line, []byte(text)) }
	switch {
	case has(`"type":"token_usage_record"`):
		r.usage.Add(usageInRecord(line))
	case !has(`"type":"response_item"`):
		// Other records may quote the texts below.
	case has(`_call_output"`) && has(`"Script running with cell ID`):
		r.runningScripts++
	case has(`_call_output"`) && has("patch rejected: writing outside"):
		r.refusals = append(r.refusals, refusedPatch(r.lastCall))
	case has(`_call_output"`) && has("you cannot ask for escalated permissions"):
		r.refusals = append(r.refusals, refusedCommand(r.lastCall))
	case has(`"type":"custom_tool_call"`), has(`"type":"function_call"`) && has(`"name":"exec_command"`):
		r.lastCall = string(line)
	case has(`"type":"function_call"`) && has(`"name":"wait"`):
		r.runningScripts = max(r.runningScripts-1, 0) // If the script still runs, the call's output says so again.
	}
}

func usageInRecord(line []byte) job.Usage {
	var record struct {
		Payload struct {
			Usage struct {
				Input  int64 `json:"input_tokens"`
				Cached int64 `json:"cached_input_tokens"`
				Output int64 `json:"output_tokens"`
			} `json:"usage"`
		} `json:"payload"`
	}
	if err := json.Unmarshal(line, &record); err != nil {
		return job.Usage{}
	}
	return tokens(record.Payload.Usage).usage()
}
