package scripted

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/smithy-go/eventstream"
)

var bedrockCall = regexp.MustCompile(`^/model/(.+)/(invoke|invoke-with-response-stream|count-tokens)$`)

// serveBedrock serves the runtime and the inference profiles, and under /mantle the endpoint with the vendors' own APIs.
func (a *AWS) serveBedrock(w http.ResponseWriter, r *http.Request, body []byte) {
	isMantle := strings.HasPrefix(r.URL.Path, "/mantle/")
	service := "bedrock"
	if isMantle {
		service = "bedrock-mantle"
	}
	kind, message := a.authenticate(r, body, service)
	call := bedrockCall.FindStringSubmatch(r.URL.Path)
	switch {
	case kind != "" && isMantle:
		writeJSON(w, http.StatusUnauthorized, object{"error": object{"type": "permission_denied_error", "message": message}})
	case kind != "":
		writeAWSError(w, http.StatusForbidden, kind, message)
	case isMantle, strings.HasPrefix(r.URL.Path, "/openai/"):
		a.Model.ServeHTTP(w, r)
	case r.URL.Path == "/inference-profiles":
		writeJSON(w, http.StatusOK, object{"inferenceProfileSummaries": []object{}})
	case call == nil:
		writeAWSError(w, http.StatusNotFound, "ResourceNotFoundException", "The resource was not found.")
	case string(body) == "{}":
		writeAWSError(w, http.StatusBadRequest, "ValidationException", "Malformed input request.")
	case call[2] == "count-tokens":
		writeJSON(w, http.StatusOK, object{"inputTokens": len(body) / BytesPerToken})
	default:
		a.Model.ServeHTTP(&bedrockResponse{ResponseWriter: w}, asMessages(r, body, call[1], call[2] != "invoke"))
	}
}

// asMessages turns a cloud's request for Claude, which names the model in its path, into one for the Messages API.
func asMessages(r *http.Request, body []byte, model string, streams bool) *http.Request {
	fields := map[string]json.RawMessage{}
	_ = json.Unmarshal(body, &fields) // A malformed body becomes a request without messages.
	fields["model"] = json.RawMessage(encode(model))
	fields["stream"] = json.RawMessage(encode(streams))
	translated := r.Clone(r.Context())
	translated.URL.Path += "/messages"
	translated.Body = io.NopCloser(strings.NewReader(encode(fields)))
	return translated
}

func writeAWSError(w http.ResponseWriter, status int, kind, message string) {
	w.Header().Set("X-Amzn-Errortype", kind+":http://internal.amazon.com/coral/com.amazon.bedrock/")
	writeJSON(w, status, object{"message": message})
}

// bedrockResponse turns a response of the Messages API into Bedrock's. Each Write must contain whole lines.
type bedrockResponse struct {
	http.ResponseWriter
	status int
}

func (w *bedrockResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// WriteHeader holds the status back, since an error's headers depend on its body.
func (w *bedrockResponse) WriteHeader(status int) { w.status = status }

func (w *bedrockResponse) Write(data []byte) (int, error) {
	event, isEvent := bytes.CutPrefix(data, []byte("data: "))
	switch {
	case w.status >= http.StatusBadRequest:
		w.writeError(data)
	case w.status == http.StatusOK:
		return w.ResponseWriter.Write(data)
	case isEvent && !bytes.Contains(event, []byte(`"type":"ping"`)):
		return len(data), w.writeChunk(bytes.TrimSpace(event))
	}
	return len(data), nil
}

func (w *bedrockResponse) writeChunk(event []byte) error {
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	message := eventstream.Message{Payload: []byte(encode(object{"bytes": event}))}
	message.Headers.Set(":event-type", eventstream.StringValue("chunk"))
	message.Headers.Set(":content-type", eventstream.StringValue("application/json"))
	message.Headers.Set(":message-type", eventstream.StringValue("event"))
	return eventstream.NewEncoder().Encode(w.ResponseWriter, message)
}

func (w *bedrockResponse) writeError(body []byte) {
	var failure struct{ Error struct{ Message string } }
	_ = json.Unmarshal(body, &failure) // The message may be empty.
	for _, anthropics := range []string{"X-Should-Retry", "Request-Id", "Retry-After"} {
		w.Header().Del(anthropics)
	}
	differing := map[int]int{http.StatusUnauthorized: http.StatusForbidden, statusOverloaded: http.StatusServiceUnavailable}
	status := cmp.Or(differing[w.status], w.status)
	kinds := map[int]string{
		http.StatusBadRequest:         "ValidationException",
		http.StatusForbidden:          "AccessDeniedException",
		http.StatusNotFound:           "ResourceNotFoundException",
		http.StatusTooManyRequests:    "ThrottlingException",
		http.StatusServiceUnavailable: "ServiceUnavailableException",
	}
	writeAWSError(w.ResponseWriter, status, cmp.Or(kinds[status], "InternalServerException"), failure.Error.Message)
}
