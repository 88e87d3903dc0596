package v1

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

type object = map[string]any

// sharedTypes occur inside several results. They have names in the document, so that a generated client has one type for each.
var sharedTypes = []reflect.Type{
	reflect.TypeFor[job.Usage](), reflect.TypeFor[job.Verification](), reflect.TypeFor[api.Input](),
	reflect.TypeFor[api.Turn](), reflect.TypeFor[api.JobStatus](),
}

// OpenAPIHandler serves the front's description, as OpenAPI 3.1.
func (f Front) OpenAPIHandler() http.Handler {
	document := sync.OnceValue(f.document)
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { httpio.WriteJSON(w, http.StatusOK, document()) })
}

func (f Front) document() object {
	schemas := components{}
	paths := map[string]object{eventsPath: {"get": schemas.eventsOperation()}}
	for _, r := range f.routes() {
		paths[r.path] = object{strings.ToLower(r.method): schemas.operationOf(r)}
	}
	for _, shared := range append(sharedTypes, reflect.TypeFor[job.Event]()) {
		schemas.refer(shared)
	}
	notification := object{
		"summary":     "What a notify_url is sent, signed as Standard Webhooks.",
		"security":    []any{},
		"requestBody": inJSON(object{"required": true}, schemas.refer(reflect.TypeFor[api.Notification]())),
		"responses":   object{"200": object{"description": "Any other status than 2xx or 410 has the post sent again."}},
	}
	return object{
		"openapi":    "3.1.0",
		"info":       object{"title": "agentshim", "version": f.Version, "description": "Coding agents, as jobs and conversations."},
		"servers":    []any{object{"url": "/"}},
		"security":   []any{object{"bearer": []any{}}},
		"paths":      paths,
		"webhooks":   object{"job": object{"post": notification}},
		"components": object{"schemas": schemas, "securitySchemes": object{"bearer": object{"type": "http", "scheme": "bearer"}}},
	}
}

// components are the document's named schemas.
type components map[string]*jsonschema.Schema

func referenceTo(named reflect.Type) *jsonschema.Schema {
	return &jsonschema.Schema{Ref: "#/components/schemas/" + named.Name()}
}

// refer adds a type's schema, and returns a reference to it.
func (c components) refer(named reflect.Type) *jsonschema.Schema {
	if named.Kind() == reflect.Pointer {
		named = named.Elem()
	}
	inner := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Description: "Any JSON."},
		reflect.TypeFor[[]byte]():          {Type: "string", Format: "byte", ContentEncoding: "base64"},
		reflect.TypeFor[float64]():         {Type: "number", Format: "double"},
	}
	for _, shared := range sharedTypes {
		if shared != named {
			inner[shared] = referenceTo(shared)
		}
	}
	schema, err := jsonschema.ForType(named, &jsonschema.ForOptions{TypeSchemas: inner})
	if err != nil {
		panic(err) // A test makes the document.
	}
	loosen(schema)
	c[named.Name()] = schema
	return referenceTo(named)
}

// loosen allows the fields that a later release adds, and null for a shared type that is always present.
func loosen(schema *jsonschema.Schema) {
	schema.AdditionalProperties = nil
	for name, property := range schema.Properties {
		if property.Ref != "" {
			schema.Properties[name] = &jsonschema.Schema{Ref: property.Ref}
		}
		if property.Ref != "" && name == "winner" {
			schema.Properties[name] = &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Ref: property.Ref}, {Type: "null"}}}
		}
		loosen(property)
	}
	if schema.Items != nil {
		loosen(schema.Items)
	}
}

func inJSON(carrier object, schema *jsonschema.Schema) object {
	carrier["content"] = object{"application/json": object{"schema": schema}}
	return carrier
}

func (c components) problem() object {
	return inJSON(object{"description": "The call has failed."}, c.refer(reflect.TypeFor[Problem]()))
}

func (c components) operationOf(r route) object {
	responses := object{"200": inJSON(object{"description": "The result."}, c.refer(r.result)), "default": c.problem()}
	if r.mayDefer {
		responses["202"] = inJSON(object{"description": "The job goes on."}, c.refer(reflect.TypeFor[api.Handle]()))
	}
	parameters := []any{}
	body := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, name := range r.arguments.PropertyOrder {
		schema := r.arguments.Properties[name]
		isRequired := slices.Contains(r.arguments.Required, name)
		switch {
		case slices.Contains(r.pathArguments(), name):
			parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": schema})
		case r.method != http.MethodPost:
			parameters = append(parameters, object{"name": name, "in": "query", "required": isRequired, "schema": schema})
		default:
			body.Properties[name] = schema
			body.PropertyOrder = append(body.PropertyOrder, name)
			if isRequired {
				body.Required = append(body.Required, name)
			}
		}
	}
	described := object{"operationId": r.name, "summary": r.summary, "parameters": parameters, "responses": responses}
	if r.method == http.MethodPost {
		described["requestBody"] = inJSON(object{"required": len(body.Required) > 0}, body)
	}
	return described
}

func (c components) eventsOperation() object {
	text := object{"type": "string"}
	stream := object{
		"description": "Each Event under its kind, a JobStatus as status whenever that changes, and last a Turn as result.",
		"content":     object{"text/event-stream": object{"schema": text}},
	}
	return object{
		"operationId": "follow_job",
		"summary":     "Follow a job's events.",
		"parameters": []any{
			object{"name": "job_id", "in": "path", "required": true, "schema": text},
			object{"name": "Last-Event-ID", "in": "header", "schema": text},
		},
		"responses": object{"200": stream, "204": object{"description": "The client has had the result."}, "default": c.problem()},
	}
}
