package codex

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentshim/agentshim/pkg/job"
)

// transcript is the thread's file. Its format is the CLI's own, so we read it only for what the CLI
// does not announce, and never write it. What cannot be read counts as not there.
type transcript struct{ home, path string }

// recorded is what a stretch of the transcript shows.
type recorded struct {
	// usage includes a compaction by the API, and the last response before the CLI died.
	usage job.Usage
	// runningScripts are those of the model's JavaScript that it has not waited out.
	runningScripts int
}

func (t transcript) size() int64 {
	info, err := os.Stat(t.path)
	if err != nil {
		return 0 // the first turn makes it
	}
	return info.Size()
}

func (t transcript) readAfter(offset int64) recorded {
	file, err := t.open()
	if err != nil {
		return recorded{}
	}
	defer file.Close()
	const maxTurnBytes = 1 << 30
	return readRecords(io.NewSectionReader(file, offset, maxTurnBytes))
}

// open allows for an agent that has swapped the file for a link or a pipe.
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
	return home.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// readRecords looks only at the start of each line, since one may hold a whole prompt.
func readRecords(lines io.Reader) (found recorded) {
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

func (r *recorded) add(line []byte) {
	has := func(text string) bool { return bytes.Contains(line, []byte(text)) }
	switch {
	case has(`"type":"token_usage_record"`):
		var record struct {
			Payload struct {
				Usage struct {
					Input  int64 `json:"input_tokens"`
					Cached int64 `json:"cached_input_tokens"`
					Output int64 `json:"output_tokens"`
				} `json:"usage"`
			} `json:"payload"`
		}
		if json.Unmarshal(line, &record) == nil {
			r.usage.Add(tokens(record.Payload.Usage).usage())
		}
	case !has(`"type":"response_item"`):
	case has(`_call_output"`) && has(`"Script running with cell ID`):
		r.runningScripts++
	case has(`"type":"function_call"`) && has(`"name":"wait"`):
		r.runningScripts = max(r.runningScripts-1, 0) // its output says if the script still runs
	}
}
