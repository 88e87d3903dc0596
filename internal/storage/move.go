package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/url"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob/natsblob"
	"github.com/agentshim/agentshim/pkg/config"
)

// Move moves all blobs to where the deployment now writes, whether or not it is running.
func Move(ctx context.Context, settings *config.Settings) (backend.Moved, error) {
	var moved backend.Moved
	var answer bytes.Buffer
	err := runInEngine(ctx, settings, moveCommand+"?to="+url.QueryEscape(destination(settings)), &answer)
	if err == nil {
		err = json.Unmarshal(answer.Bytes(), &moved)
	}
	if errors.Is(err, engine.ErrNotRunning) {
		err = withBackend(ctx, settings, func(shared *backend.Backend) (err error) {
			moved, err = shared.Move(ctx)
			return err
		})
	}
	return moved, err
}

// destination names the place that the settings would move blobs to. It is empty if they name no bucket at all.
func destination(settings *config.Settings) string {
	switch {
	case settings.Bucket != nil:
		return settings.Bucket.String()
	case settings.FallbackBucket != nil:
		return natsblob.Name
	}
	return ""
}
