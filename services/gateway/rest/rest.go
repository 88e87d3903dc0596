// Package rest is the plain HTTP front: /whoami, and the paths under /api that the command line and the console use.
package rest

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
)

// Front serves requests that have been authenticated, and have passed httpio.Meter and httpio.Splicing.
// All of its fields are required.
type Front struct {
	Service *service.Service
	Catalog *tools.Catalog
}

// AddRoutes adds the front's paths to a mux.
func (f Front) AddRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /whoami", whoAmI)
	mux.HandleFunc("POST /api/tools/{name}", f.callTool)
	mux.HandleFunc("GET /api/jobs/{id}/events", f.streamJob)
	mux.HandleFunc("GET /api/export", f.export)
	mux.HandleFunc("GET /api/folder", f.listFolder)
	mux.HandleFunc("GET /api/file", f.sendFile)
	mux.HandleFunc("GET /api/changes", f.listChanges)
	mux.HandleFunc("GET /api/patch", f.sendPatch)
	mux.HandleFunc("GET /api/conversation", f.describeConversation)
	mux.HandleFunc("POST "+api.ImportPath+"/check", f.checkImport)
	mux.HandleFunc("POST "+api.ImportPath, f.importSession)
	mux.HandleFunc("GET /api/usage", f.usage)
	mux.HandleFunc("GET /api/overview", f.overview)
}

func whoAmI(w http.ResponseWriter, r *http.Request) {
	caller := httpio.Connection(r.Context()).Caller
	who := api.WhoAmI{Caller: caller.Name, Agents: caller.Agents}
	if len(caller.Agents) == 1 {
		who.Agent = &caller.Agents[0]
	}
	httpio.WriteJSON(w, http.StatusOK, who)
}

// callTool takes a tool's arguments as the body, and answers with an api.ToolResult.
func (f Front) callTool(w http.ResponseWriter, r *http.Request) {
	conn := httpio.Connection(r.Context())
	tool := f.Catalog.For(conn).Find(r.PathValue("name"))
	if tool == nil {
		httpio.WriteError(w, http.StatusNotFound, "you have no such tool")
		return
	}
	ctx, span := httpio.StartSpan(r, tool.Name)
	defer span.End()
	result := tool.Call(ctx, conn, httpio.TakeBody(r))
	httpio.WriteJSON(w, http.StatusOK, httpio.SpliceResult(ctx, result.ToolResult))
}

// streamJob sends one api.JobUpdate on each line. The query's "from" is the number of the first event, or api.NoEvents.
// With "now" in the query, it ends with what has happened so far.
func (f Front) streamJob(w http.ResponseWriter, r *http.Request) {
	conn := httpio.Connection(r.Context())
	j, err := f.Service.Jobs.Find(r.Context(), conn, r.PathValue("id"))
	if err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	stream := f.Service.Waits.Look
	if !r.URL.Query().Has("now") {
		stream = f.Service.Waits.Stream
		if err := f.Service.Waits.Begin(r.Context(), conn, j); err != nil {
			httpio.WriteFailure(w, err)
			return
		}
	}
	from := positionOf(r.URL.Query(), j)
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	// After a failure the stream ends with no result, which tells the client to open it again.
	_ = stream(r.Context(), conn, j, from, func(update api.JobUpdate) error {
		if err := json.NewEncoder(w).Encode(update); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	})
}

// positionOf reads where a stream begins. Without numbers, that is the first event, as the job counts them now.
func positionOf(query url.Values, j *job.Job) api.Position {
	next, _ := strconv.Atoi(query.Get("from"))
	crashes, err := strconv.Atoi(query.Get("crashes"))
	if err != nil {
		crashes = j.Resumption.Crashes
	}
	return api.Position{Next: next, Crashes: crashes}
}

func (f Front) describeConversation(w http.ResponseWriter, r *http.Request) {
	conversation, err := f.Service.Conversations.Describe(r.Context(), httpio.Connection(r.Context()), conversationOf(r))
	respond(w, conversation, err)
}

func conversationOf(r *http.Request) api.AnyConversation {
	query := r.URL.Query()
	return api.AnyConversation{
		ConversationRef: api.ConversationRef{ContextID: query.Get("context_id"), Agent: query.Get("agent")},
		OtherCaller:     api.OtherCaller{Caller: query.Get("caller")},
	}
}

// checkImport takes an api.Import as the body.
func (f Front) checkImport(w http.ResponseWriter, r *http.Request) {
	var args api.Import
	if err := json.Unmarshal(httpio.TakeBody(r), &args); err != nil {
		httpio.WriteError(w, http.StatusBadRequest, "the body must describe an import: "+err.Error())
		return
	}
	plan, err := f.Service.Imports.Check(r.Context(), httpio.Connection(r.Context()), args)
	respond(w, plan, err)
}

// importSession takes an archive as the body, which httpio.Meter leaves to it to read.
func (f Front) importSession(w http.ResponseWriter, r *http.Request) {
	conversation, err := f.Service.Imports.Import(r.Context(), httpio.Connection(r.Context()), r.Body)
	respond(w, conversation, err)
}

func (f Front) usage(w http.ResponseWriter, r *http.Request) {
	days := service.DefaultUsageDays
	if given := r.URL.Query().Get("days"); given != "" {
		days, _ = strconv.Atoi(given) // what is no number gives a value that the service refuses
	}
	rows, err := f.Service.Usage.Read(r.Context(), httpio.Connection(r.Context()), days)
	respond(w, rows, err)
}

func (f Front) overview(w http.ResponseWriter, r *http.Request) {
	options := service.OverviewOptions{Callers: r.URL.Query().Has("callers")}
	overview, err := f.Service.Agents.Overview(r.Context(), httpio.Connection(r.Context()), options)
	respond(w, overview, err)
}

func respond(w http.ResponseWriter, result any, err error) {
	if err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	httpio.WriteJSON(w, http.StatusOK, result)
}
