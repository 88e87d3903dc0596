package scripted

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

// runesPerEvent is the most text that one event carries.
const runesPerEvent = 20000

type object = map[string]any

// stream writes server-sent events in response to one request.
type stream struct {
	w http.ResponseWriter
	r *http.Request
}

// event sends one event. If the data has a "type", that is also the event's name.
func (s *stream) event(data object) {
	s.w.Header().Set("Content-Type", "text/event-stream")
	if kind, ok := data["type"]; ok {
		fmt.Fprintf(s.w, "event: %s\n", kind)
	}
	fmt.Fprintf(s.w, "data: %s\n\n", encode(data))
}

// text sends the reply's text in pieces, using toEvent to wrap each, and reports whether the response continues.
// For a reply that stalls, it blocks until the client hangs up. For a reply that drops, it aborts the handler.
func (s *stream) text(reply Reply, toEvent func(piece string) object) bool {
	for piece := range slices.Chunk([]rune(reply.Text), runesPerEvent) {
		s.event(toEvent(string(piece)))
	}
	if !reply.Stall && !reply.Drop {
		return true
	}
	_ = http.NewResponseController(s.w).Flush() // It fails only if the client has hung up.
	if reply.Drop {
		panic(http.ErrAbortHandler)
	}
	<-s.r.Context().Done()
	return false
}

func writeJSON(w http.ResponseWriter, status int, value object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has hung up.
}

func encode(value any) string {
	encoded, _ := json.Marshal(value) // Callers pass only maps, slices and strings.
	return string(encoded)
}

func newID(prefix string) string { return prefix + rand.Text() }
