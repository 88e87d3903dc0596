package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

func addAttachFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "attach", "a", nil, "give the agent this image or file; repeat it for each one")
}

// readAttachments reads the files here, since the gateway may be on another machine. A path may be a pipe, as in <(make test).
func readAttachments(paths []string) (api.Attached, error) {
	var attached api.Attached
	room := job.MaxAttachmentBytes
	for _, path := range paths {
		content, err := readAtMost(path, room+1)
		if err != nil {
			return api.Attached{}, fmt.Errorf("--attach: %w", err)
		}
		room -= len(content)
		if room < 0 {
			return api.Attached{}, fmt.Errorf(
				"with %s, the attachments have over %d MiB: send less, or put the files where the agent works",
				path, job.MaxAttachmentBytes>>20)
		}
		attached.Attachments = append(attached.Attachments, api.NewAttachment(filepath.Base(path), content))
	}
	return attached, nil
}

func readAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}
