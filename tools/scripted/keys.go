package scripted

import (
	"cmp"
	"net/http"
	"strings"
)

// KeyState is what the API makes of a key.
type KeyState int

const (
	// KeyValid is the state of every key that no test has named.
	KeyValid KeyState = iota
	// KeyRevoked is refused in every request.
	KeyRevoked
	// KeyRestricted may ask the model, and may not list the models.
	KeyRestricted
)

// SetKey changes what the API makes of a key.
func (m *Model) SetKey(key string, state KeyState) { m.keyStates.Store(key, state) }

// serveKeyCheck answers the requests that show whether a key works, and reports whether this was one.
// Those are any with a revoked key, the list of models, and an empty request for the model. None is recorded.
func (m *Model) serveKeyCheck(w http.ResponseWriter, r *http.Request, body []byte) bool {
	state, _ := m.keyStates.Load(cmp.Or(r.Header.Get("X-Api-Key"), apiKey(r, "X-Goog-Api-Key")))
	isList := r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/models") && r.URL.RawQuery == ""
	vendor := vendorByHeader(r)
	switch {
	case state == KeyRevoked && vendor == google{}:
		failed := Reply{Status: http.StatusBadRequest, directives: []Directive{{Verb: "badkey"}}}
		writeJSON(w, failed.Status, vendor.errorBody(failed))
	case state == KeyRevoked, state == KeyRestricted && isList:
		failed := Reply{Status: http.StatusUnauthorized, directives: []Directive{{Verb: failedVerb, Rest: "invalid_api_key"}}}
		if state == KeyRestricted {
			failed.directives[0].Rest = "missing_scope"
		}
		writeJSON(w, failed.Status, vendor.errorBody(failed))
	case isList:
		writeJSON(w, http.StatusOK, modelList(vendor))
	case string(body) == "{}" && vendorFor(r) != nil:
		writeJSON(w, http.StatusBadRequest, vendor.errorBody(Reply{Status: http.StatusBadRequest}))
	default:
		return false
	}
	return true
}

// vendorByHeader is for the paths that the vendors have in common.
func vendorByHeader(r *http.Request) vendorAPI {
	switch {
	case r.Header.Get("Anthropic-Version") != "":
		return anthropic{}
	case r.Header.Get("X-Goog-Api-Key") != "":
		return google{}
	}
	return openAI{}
}

func modelList(vendor vendorAPI) object {
	switch vendor {
	case anthropic{}:
		return object{"data": []object{{"type": "model", "id": "scripted"}}, "has_more": false}
	case google{}:
		return object{"models": []object{{"name": "models/scripted"}}}
	}
	return object{"object": "list", "data": []object{{"object": "model", "id": "scripted"}}}
}
