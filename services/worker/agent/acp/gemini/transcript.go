package gemini

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"time"

	"golang.org/x/mod/semver"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// An older CLI replays the history after it has answered session/load, so we put replayEnd last in
// the history and wait for it. The model never sees it, since the CLI leaves out messages that start with a slash.
const (
	replayEnd   = "/agentshim-replay-end"
	replayEndID = "agentshim-replay-end"
)

// isOlder reports whether a version of the CLI needs help to load even a sound transcript.
func isOlder(version string) bool {
	return semver.IsValid("v"+version) && semver.Compare("v"+version, "v0.72.0") < 0
}

// transcript locates the file in which the CLI keeps a conversation. The format is the CLI's
// private one, so we change an existing line only if we know every line and have tested that CLI.
type transcript struct {
	home      string
	sessionID string
}

// nameSuffix returns the end of the file's name. The start holds the time at which the CLI made the file.
func (t transcript) nameSuffix() string {
	return "-" + t.sessionID[:min(8, len(t.sessionID))] + ".jsonl"
}

// withFile calls use with the conversation's file. If there is no such file, it does nothing.
func (t transcript) withFile(use func(*transcriptFile) error) error {
	home, err := os.OpenRoot(t.home)
	if err != nil {
		return err
	}
	defer home.Close()
	file, err := findTranscript(home, t.nameSuffix())
	if err != nil || file == nil {
		return err
	}
	return use(file)
}

// prepare readies the transcript for session/load by that version of the CLI. It returns the message
// that will end the replay, or "" if the CLI's response ends it. It calls isTested, which may
// block, only for an older CLI.
func (t transcript) prepare(version string, isTested func() bool) (lastMessage string, err error) {
	err = t.withFile(func(file *transcriptFile) error {
		stubsErr := file.removeStubs()
		if !isOlder(version) {
			return errors.Join(stubsErr, file.append(file.history.repairs()))
		}
		lastMessage = replayEnd
		return errors.Join(stubsErr, t.prepareForOlder(file, isTested))
	})
	return lastMessage, err
}

// prepareForOlder always rewrites the history, since an older CLI would send each tool result twice.
func (t transcript) prepareForOlder(file *transcriptFile, isTested func() bool) error {
	end := record{
		"id":        encode(replayEndID),
		"timestamp": encode("2000-01-01T00:00:00.000Z"),
		"type":      encode(typeUser),
		"content":   encode(replayEnd),
	}
	h := file.history
	snapshot := h.snapshot(append(repair(h.messages()), end))
	// The CLI adds a copy of the whole history at each load, so the file is replaced whenever that is safe.
	write := file.append
	if isTested() && !h.unknown && !h.torn {
		write = file.replace
	}
	if err := write(snapshot); err != nil {
		return err
	}
	// The name holds a minute, and session/load loses the history if that is the current minute.
	return file.home.Rename(file.name, path.Join(chatsDir, "session-2000-01-01T00-00"+t.nameSuffix()))
}

// addCalls records the calls that an older CLI was running when it was killed. The CLI itself
// records a call only when it has ended.
func (t transcript) addCalls(calls []function) error {
	now := time.Now().UTC().Format(timestampLayout)
	logged := make([]object, len(calls))
	for i, call := range calls {
		logged[i] = object{"id": call.ID, "name": call.Name, "args": call.Args, "timestamp": now}
	}
	message := object{"id": job.NewToken(), "timestamp": now, "type": typeModel, "content": "", "toolCalls": logged}
	return t.withFile(func(file *transcriptFile) error { return file.append([]any{message}) })
}

// messages returns the conversation, or nothing if it cannot be read.
func (t transcript) messages() []record {
	var messages []record
	_ = t.withFile(func(file *transcriptFile) error {
		messages = file.history.messages()
		return nil
	})
	return messages
}

// modelAtEnd matches the end of the line that holds an answer.
var modelAtEnd = regexp.MustCompile(`"model":"([^"]+)"}\n`)

// lastModel returns the model of the last answer, or "". It runs after every turn, so it reads only the file's end.
func (t transcript) lastModel() string {
	matches := modelAtEnd.FindAllSubmatch(t.tail(512), -1)
	if len(matches) == 0 {
		return ""
	}
	return string(matches[len(matches)-1][1])
}

// tail returns up to size bytes from the end of the file, or nothing if it cannot be read.
func (t transcript) tail(size int64) []byte {
	home, err := os.OpenRoot(t.home)
	if err != nil {
		return nil
	}
	defer home.Close()
	names, _ := fs.Glob(home.FS(), path.Join(chatsDir, sessionPattern(t.sessionID)))
	if len(names) == 0 {
		return nil
	}
	return agent.ReadEnd(t.home, names[0], size)
}
