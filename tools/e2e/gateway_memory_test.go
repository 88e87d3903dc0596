package e2e_test

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

// gatewayMiB is the most that a gateway may take for large files, diffs and requests under the default settings.
const gatewayMiB = 200

// raceMemoryFactor allows for the race detector's own memory under `make test-race`.
const raceMemoryFactor = 5

var peakPattern = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// measuredGateway starts a gateway beside a worker, and fails the test if its resident memory ever reaches gatewayMiB.
func measuredGateway(t *testing.T, r *rig.Rig) *rig.Service {
	gateway := r.Gateway()
	t.Cleanup(func() {
		status := readFile(t, fmt.Sprintf("/proc/%d/status", gateway.PID()))
		peakKiB, err := strconv.Atoi(peakPattern.FindStringSubmatch(status)[1])
		testenv.Must(t, err)
		t.Logf("the gateway's peak was %d MiB", peakKiB>>10)
		limit := gatewayMiB
		if os.Getenv("GORACE") != "" {
			limit *= raceMemoryFactor
		}
		if peakKiB>>10 >= limit {
			t.Errorf("that is not under %d MiB", limit)
		}
	})
	return gateway
}

// addText returns a prompt that writes a file of random text.
func addText(name string, bytes int) string {
	return fmt.Sprintf("[[shell base64 /dev/urandom | head -c %d > %s]]", bytes, name)
}

func TestAGatewaysMemoryFollowsNeitherHistoryNorPatch(t *testing.T) {
	t.Parallel()
	readAfterLargeTurns(t, 2, 20_000_000, nil)
}

func TestSlowAGatewaysMemoryFollowsNeitherHistoryNorPatch(t *testing.T) {
	readAfterLargeTurns(t, 6, 40_000_000, nil)
}

func TestSlowAGatewaysMemoryFollowsNoHistoryOfTheRelease(t *testing.T) {
	readAfterLargeTurns(t, 6, 40_000_000, (*rig.Rig).Released)
}

// readAfterLargeTurns reads diffs, forks and exports a conversation. A worker of the release writes it, if workerEnv says so.
func readAfterLargeTurns(t *testing.T, turns, bytes int, workerEnv func(*rig.Rig) rig.Env) {
	r := rig.New(t).StandIn().Split()
	gateway := measuredGateway(t, r)
	env := rig.Env{}
	if workerEnv != nil {
		env = workerEnv(r)
	}
	worker := r.Worker("claude", env)
	client := gateway.Client()
	talk := client.Talk("claude", rig.Args{"context_id": "c"})
	var last rig.Turn
	for i := range turns {
		last = talk.Say(addText(fmt.Sprint("file", i), bytes))
	}
	worker.Stop()

	for _, since := range []string{"turn", "start"} {
		var page api.TextPage
		client.Decode("read_job", rig.Args{"job_id": last.JobID, "part": "diff", "since": since, "max_chars": 100}, &page)
		rig.Equal(t, len(page.Text), 100)
	}
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() { wantWholeDiffInTask(t, gateway, last.JobID, bytes) })
	}
	readers.Wait()
	client.Talk("claude").Send("hello", rig.Args{"fork_from": "c", "wait_s": 0}).Want(t, "running", "")

	export := send(t, http.MethodGet, gateway.URL+"/api/export?context_id=c", "", asOwner)
	defer export.Body.Close()
	size, err := io.Copy(io.Discard, export.Body)
	if err != nil || size < int64(turns*bytes/2) {
		t.Errorf("the export has %d bytes, and ended with %v", size, err)
	}
}

func wantWholeDiffInTask(t *testing.T, gateway *rig.Service, jobID string, bytes int) {
	response := send(t, http.MethodGet, gateway.URL+"/agents/claude/tasks/"+jobID, "", asOwner, headers{"A2A-Version": "1.0"})
	defer response.Body.Close()
	var task struct {
		Artifacts []struct{ Parts []struct{ Text string } }
	}
	if err := json.NewDecoder(response.Body).Decode(&task); err != nil || len(task.Artifacts) != 2 {
		t.Errorf("the task has the status %d and %d artifacts: %v", response.StatusCode, len(task.Artifacts), err)
		return
	}
	if patch := task.Artifacts[1].Parts[0].Text; len(patch) < bytes || !strings.HasPrefix(patch, "diff --git") {
		t.Errorf("the task's diff has %d bytes, and begins with %.40q", len(patch), patch)
	}
}

func TestAPageOfALargeFileTakesTheMemoryOfAPage(t *testing.T) {
	t.Parallel()
	readLargeFiles(t, 1, 24<<20)
}

func TestSlowAPageOfALargeFileTakesTheMemoryOfAPage(t *testing.T) {
	t.Run("8 files of 60 MiB", func(t *testing.T) { readLargeFiles(t, 8, 60<<20) })
	t.Run("one of 300 MiB", func(t *testing.T) { readLargeFiles(t, 1, 300<<20) })
}

// readLargeFiles reads the last full page of text files in 8 calls at once.
func readLargeFiles(t *testing.T, count, bytes int) {
	r := rig.New(t).StandIn().Split()
	r.Env["SHIM_MAX_DIFF_MB"] = "1"
	client := measuredGateway(t, r).Client()
	r.Worker("claude")
	const line = "0123456789abcde\n"
	client.Talk("claude", rig.Args{"context_id": "c"}).Say(
		fmt.Sprintf("[[shell for i in $(seq %d); do (yes %s | head -c %d; echo end) > file$i; done]]", count, line[:15], bytes))

	var readers sync.WaitGroup
	for i := range 8 {
		readers.Go(func() {
			reply := client.Call("read_file", rig.Args{"context_id": "c", "path": fmt.Sprint("file", i%count+1), "offset": bytes - 1<<20})
			var page api.TextPage
			err := json.Unmarshal([]byte(reply.Text), &page)
			if err != nil || page.Text != strings.Repeat(line, 1<<20/len(line)) || page.NextOffset == nil || *page.NextOffset != bytes {
				t.Errorf("a page is %.100q", reply.Text)
			}
		})
	}
	readers.Wait()
}

// stall sends the start of a request as a caller, and then does nothing more.
func stall(t *testing.T, gateway *rig.Service, token string, bodyBytes int, start string) net.Conn {
	host := strings.TrimPrefix(gateway.URL, "http://")
	connection, err := net.Dial("tcp", host)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	testenv.Must(t, connection.(*net.TCPConn).SetReadBuffer(4096))
	_, err = fmt.Fprintf(connection, "POST /mcp HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Accept: application/json, text/event-stream\r\nContent-Length: %d\r\n\r\n%s", host, token, bodyBytes, start)
	testenv.Must(t, err)
	return connection
}

func TestStalledClientsNeitherFillAGatewayNorStarveOthers(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	r.Env["SHIM_MAX_DIFF_MB"] = "1"
	callersFile(r, map[string]string{"boss": "admin: true"})
	gateway := measuredGateway(t, r)
	r.Worker("claude")
	owner := gateway.Client()
	talk := owner.Talk("claude", rig.Args{"context_id": "c"})
	sum := talk.Say("[[shell head -c 8000000 /dev/urandom > binary; echo small > text; sha256sum binary]]").Output

	call := toolCall("read_file", rig.Args{"context_id": "c", "path": "binary"}, nil)
	var readers []net.Conn
	for range 20 {
		readers = append(readers, stall(t, gateway, rig.Token, len(call), call))
		stall(t, gateway, rig.Token, 16_000_000, "{")
	}
	for _, reader := range readers { // each has its answer or a keep-alive, so the gateway has seen them all
		_, err := bufio.NewReader(reader).ReadString('\n')
		testenv.Must(t, err)
	}

	rig.Equal(t, owner.ReadAll("read_file", rig.Args{"context_id": "c", "path": "text"}), "small\n")
	talk.Say(strings.Repeat("long ", 20_000))
	boss := gateway.ClientAs("boss")
	args := rig.Args{"context_id": "c", "caller": "owner", "path": "binary", "ignored": strings.Repeat("x", 10_000)}
	result, err := boss.Session.CallTool(t.Context(), &mcp.CallToolParams{Name: "read_file", Arguments: args})
	testenv.Must(t, err)
	file, ok := result.Content[0].(*mcp.EmbeddedResource)
	if !ok {
		t.Fatalf("another caller got %+v", result.Content[0])
	}
	rig.Contains(t, sum, fmt.Sprintf("%x", sha256.Sum256(file.Resource.Blob)))
}

func TestCallsThatWaitKeepNoneOfTheirPrompts(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	r.Env["SHIM_WORKER_WAIT_S"] = "600"
	gateway := measuredGateway(t, r)
	client := gateway.Client()
	const calls = 40
	prompt := strings.Repeat("한", 900_000)
	var waiting []<-chan rig.Turn
	for range calls {
		waiting = append(waiting, client.Talk("claude", rig.Args{"context_id": fmt.Sprint(len(waiting))}).Go(prompt))
	}
	testenv.Eventually(t, time.Minute, "all calls wait", func() bool { return len(client.Jobs(nil)) == calls })
	for _, id := range client.Jobs(nil) {
		client.Call("kill_job", rig.Args{"job_id": id})
	}
	for _, turn := range waiting {
		(<-turn).Want(t, "failed", "killed")
	}
}

func TestSlowTheLargestRequestsThroughEveryFrontShareOneBound(t *testing.T) {
	r := rig.New(t).StandIn().Split()
	gateway := measuredGateway(t, r)
	text := strings.Repeat("x", 16_000_000)
	values := "[" + strings.Repeat(`{"a":0},`, 140_000) + "0]"
	message := func(part string) string {
		return `{"message":{"messageId":"m","role":"ROLE_USER","parts":[` + part + `]}}`
	}
	var calls sync.WaitGroup
	for _, request := range []struct{ path, body string }{
		{"/mcp", toolCall("send_message", rig.Args{"agent": "claude", "text": text}, nil)},
		{"/api/tools/send_message", `{"agent":"claude","text":"` + text + `"}`},
		{"/agents/claude/message:send", message(`{"text":"` + text + `"}`)},
		{"/agents/claude/message:send", message(`{"data":` + values + `}`)},
	} {
		for range 3 {
			calls.Go(func() {
				response := send(t, http.MethodPost, gateway.URL+request.path, request.body, asOwner, headers{"A2A-Version": "1.0"})
				_, answer := read(t, response)
				if !strings.Contains(answer, "SHIM_MAX_PROMPT_CHARS") && !strings.Contains(answer, "SHIM_GATEWAY_MEMORY_MB") {
					t.Errorf("%s answers %.200q", request.path, answer)
				}
			})
		}
	}
	calls.Wait()
}

func TestSlowAForkOfALargeWorkspaceIsAJobAtOnce(t *testing.T) {
	r := rig.New(t).StandIn().Split()
	r.Env["SHIM_MAX_DIFF_MB"] = "1"
	client := measuredGateway(t, r).Client()
	worker := r.Worker("claude")
	client.Talk("claude", rig.Args{"context_id": "c"}).Say("[[shell head -c 600000000 /dev/urandom > large]]")
	worker.Stop()
	storedBytes := func() uint64 { return bytesStream(t, r).CachedInfo().State.Bytes }
	before := storedBytes()
	client.Talk("claude").Send("hello", rig.Args{"fork_from": "c", "wait_s": 0}).Want(t, "running", "")
	if added := storedBytes() - before; added > 1<<20 {
		t.Errorf("the fork stored %d bytes", added)
	}
}
