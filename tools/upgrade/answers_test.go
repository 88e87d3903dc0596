package upgrade_test

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// answers holds the answer to each question, as decoded JSON.
type answers map[string]any

// wholeText is a max_chars that no text in the history reaches.
const wholeText = 100_000

// reader asks a gateway about what is stored, and collects the answers.
type reader struct {
	t       *testing.T
	gateway *rig.Service
	client  *rig.Client
	answers answers
}

// readEverything asks for all that users can read. It changes nothing.
func readEverything(t *testing.T, gateway *rig.Service) answers {
	r := reader{t: t, gateway: gateway, client: gateway.Client(), answers: answers{}}
	for _, filter := range []string{"all", "active", "completed", "failed"} {
		r.listJobs(rig.Args{"status_filter": filter})
	}
	r.listJobs(rig.Args{"request_id": "only-once"})
	for _, jobID := range r.client.Jobs(rig.Args{"status_filter": "all"}) {
		r.readJob(jobID)
	}
	r.call("list_sessions", rig.Args{})
	var listed struct{ Sessions []struct{ ContextID string } }
	r.client.Decode("list_sessions", rig.Args{}, &listed)
	for _, session := range listed.Sessions {
		r.readConversation(session.ContextID)
	}
	r.readUsage()
	return r.answers
}

func (r reader) listJobs(args rig.Args) {
	r.answers[fmt.Sprint("list_jobs ", args)] = strings.Join(r.client.Jobs(args), " ")
}

func (r reader) readJob(jobID string) {
	r.call("check_job_status", rig.Args{"job_id": jobID})
	r.readPart(rig.Args{"job_id": jobID, "part": "prompt"})
	if r.client.Status(jobID).CompletedAt == "" {
		return
	}
	r.call("wait_for_job", rig.Args{"job_id": jobID, "max_chars": wholeText})
	r.call("wait_for_jobs", rig.Args{"job_ids": []string{jobID}, "max_chars": wholeText})
	r.readPart(rig.Args{"job_id": jobID, "part": "output"})
	r.readPart(rig.Args{"job_id": jobID, "part": "events"})
	r.readPart(rig.Args{"job_id": jobID, "part": "diff", "since": "turn"})
	r.readPart(rig.Args{"job_id": jobID, "part": "diff", "since": "start"})
}

func (r reader) readPart(args rig.Args) {
	args["max_chars"] = wholeText
	r.call("read_job", args)
}

func (r reader) readConversation(contextID string) {
	r.listJobs(rig.Args{"context_id": contextID})
	r.call("read_file", rig.Args{"context_id": contextID, "path": "."})
	files := r.export(contextID)
	var lines []any // in a list, unlike an object, nothing may be added
	for _, name := range slices.Sorted(maps.Keys(files)) {
		lines = append(lines, name+" "+files[name])
		path, inWorkspace := strings.CutPrefix(name, "workspace/")
		if inWorkspace && !strings.HasPrefix(path, ".git") {
			r.call("read_file", rig.Args{"context_id": contextID, "path": path})
		}
	}
	r.answers["export "+contextID] = lines
}

// call records a tool's answer. Of a refusal in words it records only that there was one, since the wording may change.
func (r reader) call(tool string, args rig.Args) {
	reply := r.client.Call(tool, args)
	var answer any
	if json.Unmarshal([]byte(reply.Text), &answer) != nil {
		answer = reply.Text
		if reply.IsError {
			answer = "refused"
		}
	}
	r.answers[fmt.Sprint(tool, " ", args)] = shorten(answer)
}

// shorten replaces each long string in decoded JSON by its start and its hash, which keeps the golden files small.
func shorten(value any) any {
	const maxLength = 1000
	switch value := value.(type) {
	case string:
		if len(value) > maxLength {
			return fmt.Sprintf("%.40s… %x", value, sha256.Sum256([]byte(value)))
		}
	case []any:
		for i, element := range value {
			value[i] = shorten(element)
		}
	case map[string]any:
		for name, member := range value {
			value[name] = shorten(member)
		}
	}
	return value
}

// export describes each file of a conversation's stored workspace and transcript.
func (r reader) export(contextID string) map[string]string {
	body := r.get("/api/export?context_id=" + contextID)
	defer body.Close()
	plain, err := gzip.NewReader(body)
	testenv.Must(r.t, err)
	archive := tar.NewReader(plain)
	files := map[string]string{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Must(r.t, err)
		content, err := io.ReadAll(archive)
		testenv.Must(r.t, err)
		files[header.Name] = fmt.Sprintf("%v %.8x %s", header.FileInfo().Mode(), sha256.Sum256(content), header.Linkname)
	}
}

func (r reader) readUsage() {
	body := r.get("/api/usage?days=2") // midnight may have just passed
	defer body.Close()
	var rows []any
	testenv.Must(r.t, json.NewDecoder(body).Decode(&rows))
	rig.Equal(r.t, len(rows), 1)
	delete(rows[0].(map[string]any), "day") // moveUsage changes it
	r.answers["usage"] = rows
}

func (r reader) get(path string) io.ReadCloser {
	request, err := http.NewRequest(http.MethodGet, r.gateway.URL+path, nil)
	testenv.Must(r.t, err)
	request.Header.Set("Authorization", "Bearer "+rig.Token)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(r.t, err)
	rig.Equal(r.t, response.StatusCode, http.StatusOK)
	return response.Body
}

// wantSameAnswers sees that each answer of the release is given again. An answer may have gained fields since.
func wantSameAnswers(t *testing.T, got, want answers) {
	for question, answer := range want {
		if diff := cmp.Diff(answer, withoutNewFields(got[question], answer)); diff != "" {
			t.Errorf("%s (-release +today):\n%s", question, diff)
		}
	}
}

// withoutNewFields deletes from decoded JSON the members that old lacks, at any depth.
func withoutNewFields(value, old any) any {
	switch value := value.(type) {
	case []any:
		oldElements, _ := old.([]any)
		for i := range min(len(value), len(oldElements)) {
			withoutNewFields(value[i], oldElements[i])
		}
	case map[string]any:
		oldMembers, _ := old.(map[string]any)
		for name, member := range value {
			if oldMember, existed := oldMembers[name]; existed {
				withoutNewFields(member, oldMember)
			} else {
				delete(value, name)
			}
		}
	}
	return value
}
