package gateway

import (
	"archive/tar"
	"compress/gzip"
	"log/slog"
	"net/http"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// serveExport sends a context's stored workspace and transcript as a tar file in gzip.
func (g *Gateway) serveExport(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	named := contextArguments{ContextID: query.Get("context_id"), Agent: query.Get("agent"), Caller: query.Get("caller")}
	conversation, err := g.findContext(r.Context(), connectionFrom(r.Context()), named)
	if err != nil {
		writeFailure(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/gzip")
	w.Header().Set("Content-Disposition", `attachment; filename="conversation.tar.gz"`)
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(compressed)
	for folder, chain := range map[string]job.Chain{"workspace/": conversation.Checkpoint.Files, "transcript/": conversation.Checkpoint.Transcript} {
		if err := snapshot.WriteTar(r.Context(), g.blobs, chain, folder, archive); err != nil {
			slog.WarnContext(r.Context(), "an export broke off", "error", err)
			panic(http.ErrAbortHandler) // so that the client cannot take a part for the whole
		}
	}
	_ = archive.Close()
	_ = compressed.Close() // a client that has left needs no more
}
