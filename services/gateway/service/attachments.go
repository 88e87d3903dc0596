package service

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// maxAttachmentNameChars is what file systems allow.
const maxAttachmentNameChars = 255

var errAttachmentsTooLarge = fmt.Errorf(
	"the attachments have over %d MiB together: send less, or put the files where the agent works", job.MaxAttachmentBytes>>20)

// promptOf checks a message's attachments, and returns the message with them.
func promptOf(conn Connection, text string, attached api.Attached) (job.Prompt, error) {
	if count := len(attached.Attachments); count > job.MaxAttachments {
		return nil, fmt.Errorf("attachments has %d entries, and the limit is %d", count, job.MaxAttachments)
	}
	prompt := job.TextPrompt(text)
	room := job.MaxAttachmentBytes
	for i, attachment := range attached.Attachments {
		part, err := partOf(conn.Client, attachment, room)
		if err != nil {
			return nil, fmt.Errorf("attachment %d: %w", i+1, err)
		}
		room -= len(part.Content.Inline)
		prompt = append(prompt, part)
	}
	return prompt, nil
}

func partOf(client job.Client, attachment api.Attachment, room int) (job.Part, error) {
	name := attachment.Name
	if name == "" && attachment.Path != "" {
		name = filepath.Base(attachment.Path)
	}
	if err := checkLength("name", name, maxAttachmentNameChars, "for any file"); err != nil {
		return job.Part{}, err
	}
	content, err := contentOf(client, attachment, room)
	if err != nil {
		return job.Part{}, err
	}
	if len(content) > room {
		return job.Part{}, errAttachmentsTooLarge
	}
	part := job.Part{Type: job.FilePart, Name: name, MediaType: api.ImageType(content), Content: job.Text{Inline: string(content)}}
	if part.MediaType != "" {
		part.Type = job.ImagePart
	}
	return part, nil
}

// contentOf reads at most one byte more than there is room for from a path.
func contentOf(client job.Client, attachment api.Attachment, room int) ([]byte, error) {
	hasData := attachment.Data != nil
	hasText := attachment.Text != nil
	hasPath := attachment.Path != ""
	switch {
	case hasData && !hasText && !hasPath:
		return decodeData(*attachment.Data)
	case hasText && !hasData && !hasPath:
		return []byte(*attachment.Text), nil
	case hasPath && !hasData && !hasText:
		return readClientsFile(client, attachment.Path, room+1)
	}
	return nil, errors.New("give exactly one of data, text and path")
}

// decodeData also takes a data URL, and base64 that is wrapped, unpadded or URL-safe.
func decodeData(data string) ([]byte, error) {
	if _, encoded, isURL := strings.Cut(data, ";base64,"); isURL {
		data = encoded
	}
	data = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(data, "= \r\n"))
	content, err := base64.RawStdEncoding.DecodeString(data)
	if err != nil {
		return nil, fmt.Errorf("data is not base64 (%w): encode it, or give it as text", err)
	}
	return content, nil
}

func readClientsFile(client job.Client, path string, limit int) ([]byte, error) {
	if client.Folder == "" {
		return nil, errors.New("this server does not read your files: give data or text in place of path")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(client.Folder, path)
	}
	file, err := openClientsFile(client, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: attach the files of a folder one by one", path)
	}
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}

// openClientsFile waits for no pipe. An agent's own call gets only the files of its folder, since this process is in no sandbox.
func openClientsFile(client job.Client, path string) (*os.File, error) {
	const flags = os.O_RDONLY | syscall.O_NONBLOCK
	if client.Depth == 0 {
		return os.OpenFile(path, flags, 0)
	}
	folder, err := os.OpenRoot(client.Folder)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	inside, err := filepath.Rel(client.Folder, path)
	if err != nil {
		return nil, err
	}
	return folder.OpenFile(inside, flags, 0)
}
