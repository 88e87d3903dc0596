package httpio

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	// shortBodyBytes is how much of a body of unknown length is read before it counts as a long one.
	shortBodyBytes = 16 << 10
	// While a request is decoded and its prompt is stored, it is in memory this many times.
	bodyCopies = 5
	// valueBytes is what a JSON value takes once it is decoded, however short it is. An object becomes a map, which takes more.
	valueBytes      = 64
	valuesPerObject = 6
	// maxValues is more than the data in the longest prompt has by default.
	maxValues = 1_000_000
)

var errTooManyValues = fmt.Errorf("the request has more than %d JSON values, where an object counts as %d: send the data as text",
	maxValues, valuesPerObject)

// IsStreamed reports whether a request's body is never held whole. SHIM_MAX_BODY_BYTES does not apply to such a body:
// its handler has to bound it, and to reserve the memory for reading it.
func IsStreamed(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Path == api.ImportPath
}

// watchSender returns a reader for a body that cuts off a sender who stalls.
func watchSender(w http.ResponseWriter, body io.Reader, call *budget.Call) io.Reader {
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Time{}) // the stall watch takes over from LimitBodyTime
	return watchedReader{reader: body, watch: newStallWatch(call, controller.SetReadDeadline)}
}

// receiveBody reads a request's whole body, and reserves the memory to decode it.
// A slow sender holds only the body's own bytes, in a pool that nothing else uses.
func receiveBody(w http.ResponseWriter, r *http.Request, call *budget.Call, limit int64) (io.ReadCloser, error) {
	sender := watchSender(w, http.MaxBytesReader(w, r.Body, limit), call)
	start, size, err := measureBody(sender, r.ContentLength, limit)
	if err != nil {
		return nil, err
	}
	upload, err := call.ReserveUpload(r.Context(), size)
	if err != nil {
		_, _ = io.Copy(io.Discard, sender) // most clients read no answer before they have sent all
		return nil, err
	}
	defer upload.Release()
	content, err := readRest(sender, start, r.ContentLength)
	if err != nil {
		return nil, err
	}
	values := countValues(content)
	if values > maxValues {
		return nil, errTooManyValues
	}
	if err := call.ReserveRequest(r.Context(), int64(bodyCopies*len(content)+valueBytes*values)); err != nil {
		return nil, err
	}
	return &receivedBody{rest: content}, nil
}

// measureBody returns the most bytes that a body can have. If its length is not declared, that takes reading its start.
func measureBody(sender io.Reader, declared, limit int64) (start []byte, size int64, err error) {
	if declared >= 0 {
		return nil, declared, nil
	}
	start, err = io.ReadAll(io.LimitReader(sender, shortBodyBytes))
	if len(start) < shortBodyBytes {
		return start, int64(len(start)), err
	}
	return start, limit, err
}

func readRest(sender io.Reader, start []byte, declared int64) ([]byte, error) {
	if declared < 0 {
		return io.ReadAll(io.MultiReader(bytes.NewReader(start), sender))
	}
	content := bytes.NewBuffer(make([]byte, 0, declared+bytes.MinRead))
	_, err := content.ReadFrom(sender)
	return content.Bytes(), err
}

// countValues returns about how many values a JSON text has.
func countValues(text []byte) int {
	values := 0
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && (c == ',' || c == '['):
			values++
		case !inString && c == '{':
			values += valuesPerObject
		}
	}
	return values
}

// receivedBody lets go of its bytes once they are read, since a request lives for as long as its call waits.
type receivedBody struct{ rest []byte }

func (b *receivedBody) Read(into []byte) (int, error) {
	size := copy(into, b.rest)
	b.rest = b.rest[size:]
	if len(b.rest) == 0 {
		b.rest = nil
		return size, io.EOF
	}
	return size, nil
}

func (b *receivedBody) Close() error { return nil }

// TakeBody returns the body that Meter has received, without a copy. The request no longer has it then.
func TakeBody(r *http.Request) []byte {
	body, ok := r.Body.(*receivedBody)
	if !ok {
		return nil
	}
	content := body.rest
	body.rest = nil
	return content
}

// BodySize returns how many bytes of the body that Meter has received are still to be read.
func BodySize(r *http.Request) int {
	if body, ok := r.Body.(*receivedBody); ok {
		return len(body.rest)
	}
	return 0
}

// LimitBodyTime gives the sender of a request that Meter may never see a deadline for its body.
func LimitBodyTime(w http.ResponseWriter, r *http.Request) {
	// Once there is no body left to read, a deadline would end the request itself.
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(maxStall)) // it fails only without a connection
	}
}
