// Package audit writes a line of JSON for each job that is asked for, its outcome, each action of a caller, and each refused token.
package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

const (
	previewChars = 200
	// maxNameChars bounds a name that a caller, an agent or an identity provider has chosen.
	maxNameChars = 512
)

// Log appends to one file a day, or to Stdout. It is safe for concurrent use.
type Log struct {
	Profiles *config.Profiles
	Stdout   io.Writer
	// Blobs holds the long prompts and answers.
	Blobs blob.Store

	mu sync.Mutex
	// file is the one last written to.
	file *os.File
}

type line struct {
	Time      string `json:"ts"`
	Type      string `json:"type"`
	RequestID string `json:"request_id"`
	JobID     string `json:"job_id,omitempty"`
	Caller    string `json:"caller"`
	Provider  string `json:"provider"`
	Tool      string `json:"tool"`
	Model     string `json:"model"`
	TimeoutMS int64  `json:"timeout_ms"`

	PromptChars     int    `json:"prompt_chars,omitempty"`
	Directory       string `json:"cwd,omitempty"`
	DurationMS      *int64 `json:"duration_ms,omitempty"`
	ErrorCode       string `json:"error_code,omitempty"`
	ErrorMessage    string `json:"error_message,omitempty"`
	PromptPreview   string `json:"prompt_preview,omitempty"`
	PromptText      string `json:"prompt_text,omitempty"`
	ResponsePreview string `json:"response_preview,omitempty"`
	ResponseText    string `json:"response_text,omitempty"`

	CallerID  string   `json:"caller_id,omitempty"`
	ContextID string   `json:"context_id,omitempty"`
	Repos     []string `json:"repos,omitempty"`
	RepoPath  string   `json:"repo_path,omitempty"`
	Branch    string   `json:"branch,omitempty"`
	Commit    string   `json:"commit,omitempty"`
	// PullRequest is its address.
	PullRequest string `json:"pull_request,omitempty"`
}

// Record writes the line for a job that has just been accepted, refused or ended.
func (l *Log) Record(ctx context.Context, j *job.Job) {
	settings, _ := l.Profiles.Get(j.Request.Client.Profile)
	entry := describe(j, settings)
	textErr := l.addText(ctx, &entry, j, settings.LogText)
	pushErr := l.addPush(ctx, &entry, j)
	if err := errors.Join(textErr, pushErr, l.write(settings, entry)); err != nil {
		slog.WarnContext(ctx, "the audit log is incomplete", "job_id", j.ID, "error", err)
	}
}

// describe returns a job's line without its prompt or answer.
func describe(j *job.Job, settings *config.Settings) line {
	entry := line{
		Time:      job.Timestamp(time.Now()),
		RequestID: j.RequestID(),
		JobID:     j.ID,
		Caller:    j.CallerName,
		Provider:  j.Conversation.Agent,
		Tool:      j.Request.Tool,
		Model:     settings.ModelOf(j),
		TimeoutMS: j.Request.Timeout.Milliseconds(),
		Directory: cmp.Or(j.Result.Directory, j.Request.Directory, j.Request.Client.Folder),
		CallerID:  cutName(j.Conversation.Caller),
		ContextID: cutName(j.Conversation.ID),
		Repos:     repo.OfJob(j),
	}
	if !j.State.Final() {
		entry.Type = "request"
		entry.PromptChars = j.Request.PromptChars
		return entry
	}
	entry.Type = "response"
	entry.DurationMS = new(j.EndedAt.Sub(j.AcceptedAt).Milliseconds())
	if failure := j.Result.Error; failure != nil {
		entry.ErrorCode = string(failure.Code)
		entry.ErrorMessage = failure.Error()
		if j.State != job.Completed {
			entry.Type = "error"
		}
	}
	return entry
}

func cutName(name string) string { return job.CutChars(name, maxNameChars) }

// addText adds as much of the prompt, or of a finished job's answer, as SHIM_LOG_TEXT asks for.
func (l *Log) addText(ctx context.Context, entry *line, j *job.Job, amount config.LogText) error {
	if amount != "full" && amount != "preview" {
		return nil
	}
	if j.State.Final() {
		answer, err := j.Result.Output.Read(ctx, l.Blobs)
		entry.ResponseText, entry.ResponsePreview = wholeOrPreview(answer, amount)
		return err
	}
	prompt, err := j.Request.Prompt.ReadText(ctx, l.Blobs)
	entry.PromptText, entry.PromptPreview = wholeOrPreview(prompt, amount)
	return err
}

func wholeOrPreview(text string, amount config.LogText) (whole, preview string) {
	if amount == "full" {
		return text, ""
	}
	return "", job.CutChars(text, previewChars)
}

func (l *Log) write(settings *config.Settings, entry any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	dir := settings.AuditDir()
	if dir == config.LogToStdout {
		return json.NewEncoder(l.Stdout).Encode(entry)
	}
	if path := filepath.Join(dir, fileName(time.Now())); l.file == nil || l.file.Name() != path {
		if err := l.open(path, int(settings.LogDays)); err != nil {
			return err
		}
	}
	return json.NewEncoder(l.file).Encode(entry)
}

func fileName(day time.Time) string { return "mcp-" + day.UTC().Format(time.DateOnly) + ".jsonl" }

// open switches to another file, and deletes the old logs in its folder.
func (l *Log) open(path string, keepDays int) (err error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	logs, _ := fs.Glob(os.DirFS(dir), "mcp-????-??-??.jsonl")
	for _, name := range logs {
		if name < fileName(time.Now().AddDate(0, 0, -keepDays)) {
			_ = os.Remove(filepath.Join(dir, name)) // it is tried again tomorrow
		}
	}
	_ = l.file.Close()
	l.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return err
}

// Close closes the file that is open.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.file.Close() // each line was written at once
}
