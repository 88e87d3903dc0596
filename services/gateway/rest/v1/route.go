// Package v1 is the public REST front under /v1/. Its routes and its OpenAPI document come from one table.
package v1

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/arguments"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// route is one operation. A POST has its arguments in a JSON body, and any other in the query. Both may have some in the path.
type route struct {
	// name is that of the tool which does the same, if there is one.
	name    string
	method  string
	path    string
	summary string

	arguments *jsonschema.Schema
	result    reflect.Type
	// mayDefer says that it answers 202 with a handle if its job has not ended.
	mayDefer bool
	run      func(context.Context, service.Connection, json.RawMessage) (any, error)
}

// operation is the form of the service's methods.
type operation[Args, Result any] func(context.Context, service.Connection, Args) (Result, error)

// newRoute takes a pattern such as "GET /v1/jobs/{job_id}", and leaves those arguments out that mean nothing here.
func newRoute[Args, Result any](name, pattern, summary string, call operation[Args, Result], without ...string) route {
	declaration := arguments.Of[Args]().ListingAll()
	for _, argument := range without {
		declaration = declaration.Without(argument)
	}
	r := route{name: name, summary: summary, arguments: declaration.Schema(), result: reflect.TypeFor[Result]()}
	r.method, r.path, _ = strings.Cut(pattern, " ")
	r.run = func(ctx context.Context, conn service.Connection, input json.RawMessage) (any, error) {
		args, unknown, err := declaration.Decode(input)
		if err != nil {
			return nil, err
		}
		// A program that misspells verify must not get a turn that looks verified.
		if len(unknown) > 0 {
			return nil, fmt.Errorf("there is no argument %s: /v1/openapi.json lists them", strings.Join(unknown, ", "))
		}
		return call(ctx, conn, args)
	}
	return r
}

// newJobRoute is newRoute for a job whose result is of that type once it has completed.
func newJobRoute[Result, Args any](name, pattern, summary string, call operation[Args, service.Reply], without ...string) route {
	r := newRoute(name, pattern, summary, func(ctx context.Context, conn service.Connection, args Args) (any, error) {
		reply, err := call(ctx, conn, args)
		switch {
		case err != nil:
			return nil, err
		case reply.Handle != nil:
			return reply.Handle, nil
		case reply.Answer != nil:
			return nil, failureOf(reply.Answer.Failure)
		case reply.Review != nil:
			return reply.Review, nil
		case reply.Applied != nil:
			return reply.Applied, nil
		}
		return reply.Push, nil
	}, without...)
	r.result = reflect.TypeFor[Result]()
	r.mayDefer = true
	return r
}

func failureOf(status *api.JobStatus) error {
	code, detail, _ := strings.Cut(status.Error, ": ")
	if status.KilledByUser {
		code = string(job.Killed)
	}
	return job.Errorf(job.Code(code), "job %s has failed. %s", status.JobID, detail)
}

var pathArgument = regexp.MustCompile(`\{(\w+)\}`)

func (r route) pathArguments() []string {
	var names []string
	for _, match := range pathArgument.FindAllStringSubmatch(r.path, -1) {
		names = append(names, match[1])
	}
	return names
}

func (r route) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	ctx, span := httpio.StartSpan(request, r.name)
	defer span.End()
	input, err := r.inputOf(request)
	if err != nil {
		writeFailure(w, err)
		return
	}
	result, err := r.run(ctx, httpio.Connection(ctx), input)
	if err != nil {
		writeFailure(w, err)
		return
	}
	status := http.StatusOK
	if _, isHandle := result.(*api.Handle); isHandle {
		status = http.StatusAccepted
	}
	httpio.WriteJSON(w, status, result)
}

// inputOf gathers a request's arguments in one JSON object.
func (r route) inputOf(request *http.Request) (json.RawMessage, error) {
	body := bytes.TrimSpace(bytes.TrimPrefix(httpio.TakeBody(request), []byte("\ufeff")))
	query := request.URL.Query()
	names := r.pathArguments()
	if len(names)+len(query) == 0 {
		return body, nil
	}
	var given map[string]json.RawMessage
	if len(body) > 0 && json.Unmarshal(body, &given) != nil {
		return nil, errors.New("the body must be a JSON object")
	}
	all := map[string]json.RawMessage{}
	for name := range query {
		all[name] = asJSON(query.Get(name), r.arguments.Properties[name])
	}
	maps.Copy(all, given)
	for _, name := range names {
		all[name] = asJSON(request.PathValue(name), nil)
	}
	return json.Marshal(all)
}

// asJSON takes a value from a URL for a string, unless its schema says otherwise.
func asJSON(value string, schema *jsonschema.Schema) json.RawMessage {
	if schema != nil && schema.Type != "string" && json.Valid([]byte(value)) {
		return json.RawMessage(value)
	}
	quoted, _ := json.Marshal(value) // It is a string.
	return quoted
}

// Problem is the body of each answer with a status from 400 on.
type Problem struct {
	Error string `json:"error"`
	// Code is absent if the arguments are at fault.
	Code job.Code `json:"code,omitempty"`
}

func writeFailure(w http.ResponseWriter, err error) {
	code := job.AsError(err, "").Code
	status := http.StatusUnprocessableEntity
	switch code {
	case "":
		status = http.StatusBadRequest
	case job.ForbiddenAgent, job.ForbiddenPermission:
		status = http.StatusForbidden
	case job.QuotaExceeded, job.BudgetExceeded, job.RateLimited:
		status = http.StatusTooManyRequests
	case job.Busy, job.StoreError, job.AgentUnavailable:
		status = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", "1")
	}
	if errors.Is(err, service.ErrNotFound) {
		status = http.StatusNotFound
	}
	httpio.WriteJSON(w, status, Problem{Error: err.Error(), Code: code})
}
