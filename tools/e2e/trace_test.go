package e2e_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// receiver takes OTLP over HTTP and over gRPC.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	mu      sync.Mutex
	batches []*tracepb.ResourceSpans
}

func (r *receiver) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches = append(r.batches, request.ResourceSpans...)
	return &collector.ExportTraceServiceResponse{}, nil
}

func (r *receiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	var export collector.ExportTraceServiceRequest
	if proto.Unmarshal(body, &export) == nil {
		_, _ = r.Export(request.Context(), &export)
	}
}

// tree maps each span of a trace, written "service: name", to its parent's name. It also returns all the spans as text.
func (r *receiver) tree(traceID string) (parents map[string]string, text string) {
	names := map[string]string{clientSpan: "the client"}
	parentIDs := map[string]string{}
	for _, batch := range r.batches {
		service := "agentshim-worker"
		if strings.Contains(batch.Resource.String(), "agentshim-gateway") {
			service = "agentshim-gateway"
		}
		for _, span := range batch.ScopeSpans[0].Spans {
			if hex.EncodeToString(span.TraceId) == traceID {
				names[hex.EncodeToString(span.SpanId)] = span.Name
				parentIDs[service+": "+span.Name] = hex.EncodeToString(span.ParentSpanId)
				text += span.Name + span.Status.GetMessage()
				for _, attribute := range span.Attributes {
					text += fmt.Sprintf(" %s=%s/%d", attribute.Key, attribute.Value.GetStringValue(), attribute.Value.GetIntValue())
				}
			}
		}
	}
	parents = map[string]string{}
	for span, id := range parentIDs {
		parents[span] = names[id]
	}
	return parents, text
}

const clientSpan = "00f067aa0ba902b7"

func TestATurnIsOneTraceAcrossBothProcesses(t *testing.T) {
	t.Parallel()
	spans := &receiver{}
	overGRPC := grpc.NewServer()
	overHTTP := httptest.NewServer(spans)
	defer overHTTP.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	collector.RegisterTraceServiceServer(overGRPC, spans)
	go func() { _ = overGRPC.Serve(listener) }()
	defer overGRPC.Stop()

	r := rig.New(t).Split()
	gateway := r.Gateway(rig.Env{"OTEL_EXPORTER_OTLP_ENDPOINT": overHTTP.URL})
	worker := r.Worker("claude", rig.Env{
		"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + listener.Addr().String(),
		"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
	})
	const byHeader, byMeta = "11111111111111111111111111111111", "22222222222222222222222222222222"
	for _, meta := range []rig.Args{nil, {"traceparent": "00-" + byMeta + "-" + clientSpan + "-01"}} {
		call := toolCall("send_message", rig.Args{"agent": "claude", "context_id": "ctx", "text": "[[shell echo private-words]]"}, meta)
		traced := headers{"traceparent": "00-" + byHeader + "-" + clientSpan + "-01"}
		_, body := read(t, send(t, http.MethodPost, gateway.URL+"/mcp", call, asOwner, traced))
		wantTrace := byMeta
		if meta == nil {
			wantTrace = byHeader
		}
		rig.Contains(t, body, `"state":"completed"`, `"traceId":"`+wantTrace)
	}
	worker.Stop()
	gateway.Stop()

	want := map[string]string{
		"agentshim-gateway: tools/call send_message": "the client",
		"agentshim-gateway: send claude":             "tools/call send_message",
		"agentshim-worker: queue wait":               "send claude",
		"agentshim-worker: process claude":           "send claude",
		"agentshim-worker: start claude":             "process claude",
		"agentshim-worker: invoke_agent claude":      "process claude",
		"agentshim-worker: execute_tool Bash":        "invoke_agent claude",
		"agentshim-worker: checkpoint":               "process claude",
	}
	for _, traceID := range []string{byHeader, byMeta} {
		got, text := spans.tree(traceID)
		delete(got, "agentshim-worker: save step") // A turn this quick may end before its step is saved.
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("the trace %s (-want +got):\n%s", traceID, diff)
		}
		rig.Contains(t, text,
			"mcp.method.name=tools/call", "messaging.system=nats", "gen_ai.provider.name=anthropic", "gen_ai.conversation.id=ctx",
			"gen_ai.usage.input_tokens=/200", "gen_ai.usage.cache_read.input_tokens=/80", "gen_ai.usage.output_tokens=/14")
		rig.Lacks(t, text+worker.Log()+gateway.Log(), "private-words")
		rig.Contains(t, worker.Log(), `"trace_id":"`+traceID)
		delete(want, "agentshim-worker: start claude") // the second turn is warm
	}
}

func TestATurnThatIsHandedOverStaysOneTrace(t *testing.T) {
	r, _ := standInRig(t)
	spans := &receiver{}
	overHTTP := httptest.NewServer(spans)
	defer overHTTP.Close()
	r.Split().Env["OTEL_EXPORTER_OTLP_ENDPOINT"] = overHTTP.URL
	talk := r.Gateway().Client().Talk("claude")
	first := r.Worker("claude")
	jobID := talk.Send("[[shell echo one > file]] [[wait 2s]] [[shell true]] [[wait 1s]]", noWait).JobID
	waitForSaved(talk, "file", "one")
	first.Stop()

	metrics := testenv.FreeAddress()
	second := r.Worker("claude", rig.Env{"SHIM_METRICS_LISTEN": metrics})
	turn := talk.Client.Outcome(jobID)
	turn.Want(t, "completed", "")
	rig.Contains(t, rig.Get("http://"+metrics+"/metrics"), `agentshim_resumed_total{agent="claude",cause="drain"} 1`)
	second.Stop()
	spans.mu.Lock()
	defer spans.mu.Unlock()
	_, text := spans.tree(turn.TraceID)
	rig.Equal(t, strings.Count(text, "invoke_agent claude"), 2)
	rig.Contains(t, text, "save step", "agentshim.resumed=/1", "agentshim.interruption=drain")
}
