package rest

import (
	"io"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

// export sends a conversation's stored workspace and transcript as a tar file in gzip.
func (f Front) export(w http.ResponseWriter, r *http.Request) {
	exported, err := f.Service.Files.Export(r.Context(), httpio.Connection(r.Context()), conversationOf(r))
	if err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/gzip")
	w.Header().Set("Content-Disposition", `attachment; filename="conversation.tar.gz"`)
	w.Header().Set(api.RevisionHeader, exported.Revision())
	if exported.IsBehind() {
		w.Header().Set(api.BehindHeader, api.ExportBehind)
	}
	abortIfFailed(r, exported.Write(r.Context(), w))
}

func (f Front) listFolder(w http.ResponseWriter, r *http.Request) {
	folder, err := f.Service.Files.Folder(r.Context(), httpio.Connection(r.Context()), conversationOf(r), r.URL.Query().Get("path"))
	respond(w, folder, err)
}

func (f Front) sendFile(w http.ResponseWriter, r *http.Request) {
	file, err := f.Service.Files.Open(r.Context(), httpio.Connection(r.Context()), conversationOf(r), r.URL.Query().Get("path"))
	if err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	content := file.Open()
	defer content.Close()
	markAsDownload(w)
	w.Header().Set("Content-Length", strconv.FormatInt(file.Size(), 10))
	// A file is verified at its end, so its last byte waits for that.
	_, err = io.CopyN(w, content, max(file.Size()-1, 0))
	abortIfFailed(r, err)
	last, err := io.ReadAll(content)
	abortIfFailed(r, err)
	_, _ = w.Write(last) // The client has gone.
}

func changesOf(r *http.Request) api.ChangesRef {
	return api.ChangesRef{JobID: r.URL.Query().Get("job_id"), AnyConversation: conversationOf(r)}
}

func (f Front) listChanges(w http.ResponseWriter, r *http.Request) {
	list, err := f.Service.Changes.List(r.Context(), httpio.Connection(r.Context()), changesOf(r))
	respond(w, list, err)
}

func (f Front) sendPatch(w http.ResponseWriter, r *http.Request) {
	patch, err := f.Service.Changes.Patch(r.Context(), httpio.Connection(r.Context()), changesOf(r), r.URL.Query().Get("path"))
	if err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	markAsDownload(w)
	abortIfFailed(r, patch.Write(w))
}

// markAsDownload keeps a browser from ever running what an agent has written.
func markAsDownload(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

// abortIfFailed breaks the connection, so that the client cannot take a part for the whole.
func abortIfFailed(r *http.Request, err error) {
	if err == nil {
		return
	}
	if r.Context().Err() == nil {
		slog.WarnContext(r.Context(), "a download broke off", "path", r.URL.Path, "error", err)
	}
	panic(http.ErrAbortHandler)
}
