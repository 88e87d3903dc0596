package run

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/pool"
	"github.com/agentshim/agentshim/services/worker/prepared"
	"github.com/agentshim/agentshim/services/worker/run/events"
	"github.com/agentshim/agentshim/services/worker/setup"
	"github.com/agentshim/agentshim/services/worker/workertest"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// fixture plays the broker for one conversation, and the fake agent for its workers.
type fixture struct {
	workertest.Registry
	t            *testing.T
	settings     map[string]string
	blobs        *buggyBlobs
	conversation job.Conversation
	// leaseErr, if set, says that the leases have lapsed. It stops the job that waits for one.
	leaseErr error
	stop     context.CancelCauseFunc
	// calls are the prompts that the agent got in the last job.
	calls []workertest.Call
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	return &fixture{t: t, blobs: &buggyBlobs{Store: blobtest.NewMemory()}, conversation: job.Conversation{UID: job.NewToken()}}
}

// buggyBlobs panics at each write while broken is set.
type buggyBlobs struct {
	blob.Store
	broken atomic.Bool
}

func (b *buggyBlobs) Create(ctx context.Context, owner string) blob.Writer {
	if b.broken.Load() {
		panic("a bug")
	}
	return b.Store.Create(ctx, owner)
}

// newHost returns a worker with a disk of its own.
func (f *fixture) newHost() *Host {
	settings := workertest.Settings(f.t, f.settings)
	workerDir, err := workspace.LockWorkerDir(settings.WorkersDir(), workertest.Name)
	testenv.Must(f.t, err)
	site := launcher.Site{ProbeRoot: workerDir.Path}
	launchers, err := launcher.NewRegistry(workertest.Agent(f.reply), settings, site, config.NewProfiles(settings))
	testenv.Must(f.t, err)
	clis := pool.New(pool.Config[*launcher.CLI]{
		WorkerDir: workerDir,
		Start:     launcher.Start,
		Measure:   launcher.Memory,
		MaxStarts: 1,
		MaxMemory: 1 << 40,
	})
	f.t.Cleanup(func() {
		clis.CloseIdle()
		launchers.Close()
		_ = workerDir.Unlock()
	})
	host := &Host{
		Settings:   settings,
		Launchers:  launchers,
		Pool:       clis,
		Spares:     pool.NewSpares(clis, pool.SparesConfig{}),
		WorkerDir:  workerDir,
		Writers:    &workspace.Writers{},
		Setups:     setup.OpenCache(workerDir.Setups(), 1<<30),
		Bases:      bases.NewKeeper(workerDir.Bases(), f.blobs, &pool.Lull{}),
		Blobs:      f.blobs,
		DiskIsFull: func() bool { return false },
	}
	host.Prepared = prepared.New(prepared.Config{Pool: clis, Blobs: f.blobs, OnUse: func(string) {}})
	return host
}

// reply follows the words of a prompt's first part: "write:NAME" and "say:TEXT" act, and "hang" and "panic" end the turn.
// The model API refuses the turn at the word "refuse", and refuses at once any session whose transcript holds that word.
func (f *fixture) reply(ctx context.Context, call workertest.Call) (agent.Result, error) {
	f.calls = append(f.calls, call)
	refusal := job.Errorf(job.ModelError, "refused")
	if strings.Contains(strings.Join(call.Earlier, " "), "refuse") {
		return agent.Result{Refused: true}, refusal
	}
	result := agent.Result{Answer: "{}"}
	for word := range strings.FieldsSeq(call.Prompt[0].Content.Inline) {
		verb, argument, _ := strings.Cut(word, ":")
		switch verb {
		case "write":
			call.Emit(job.Event{Kind: job.EventToolCall, Tool: "Write"})
			testenv.Write(f.t, filepath.Join(call.Launch.Dir, argument), "written\n")
		case "say":
			call.Emit(job.Event{Kind: job.EventText, Text: argument})
			result.Answer = argument
		case "refuse":
			return agent.Result{Refused: true}, refusal
		case "hang":
			<-ctx.Done()
			return agent.Result{}, context.Cause(ctx)
		case "panic":
			panic("a bug")
		}
	}
	return result, nil
}

func (f *fixture) Begin(_ context.Context, workspace job.Workspace) error {
	f.conversation.Workspace = workspace
	return nil
}

func (f *fixture) PrepareFinish(context.Context) {}

func (f *fixture) Condemn(context.Context, *job.Error) error { return nil }

func (f *fixture) Ask(context.Context, job.Input) error { return nil }

func (f *fixture) Spend(context.Context, float64) (*job.Error, error) { return nil, nil }

func (f *fixture) TakeMessages(context.Context, int) ([]job.Message, error) { return nil, nil }

func (f *fixture) SaveStep(_ context.Context, step job.Step, _ []job.Event) (job.Step, error) {
	return step, nil
}

func (f *fixture) HoldsLease() bool { return f.leaseErr == nil }

func (f *fixture) AwaitLease(context.Context) error {
	if f.leaseErr != nil {
		f.stop(f.leaseErr)
	}
	return f.leaseErr
}

func request(kind job.Kind, prompt string) job.Request {
	return job.Request{Kind: kind, Prompt: job.TextPrompt(prompt), Permission: job.Edit, Timeout: time.Minute}
}

// run runs a job, and commits its checkpoint.
func (f *fixture) run(host *Host, request job.Request) *Report {
	f.calls = nil
	ctx, stop := context.WithCancelCause(f.t.Context())
	defer stop(nil)
	f.stop = stop
	report := Run(ctx, host, &Job{
		Record:       &job.Job{UID: job.NewToken(), State: job.Claimed, Request: request, AcceptedAt: time.Now()},
		Conversation: new(f.conversation),
		Claim:        f,
		Events:       events.NewLog(1<<20, func() {}),
		Stop:         stop,
		Closing:      f.t.Context(),
	})
	f.conversation.LastWorker = host.WorkerDir.ID
	if checkpoint := report.Outcome.Checkpoint; checkpoint != nil {
		f.conversation.Checkpoint = *checkpoint
	}
	report.Close(ctx)
	return report
}

// turn runs a turn that must succeed and be saved.
func (f *fixture) turn(host *Host, prompt string) *Report {
	f.t.Helper()
	report := f.run(host, request(job.KindTurn, prompt))
	if report.Err != nil || report.Outcome.Result.Error != nil {
		f.t.Fatalf("the turn %q ended with %v and %v", prompt, report.Err, report.Outcome.Result.Error)
	}
	return report
}

// wantEarlier checks what the agent remembered when it got its last prompt.
func (f *fixture) wantEarlier(want ...string) {
	f.t.Helper()
	if got := f.calls[len(f.calls)-1].Earlier; !slices.Equal(got, want) {
		f.t.Errorf("the agent remembers %q, want %q", got, want)
	}
}

// wantFile checks that the agent's working directory in the last job has a file.
func (f *fixture) wantFile(name string) {
	f.t.Helper()
	if _, err := os.Stat(filepath.Join(f.calls[0].Launch.Dir, name)); err != nil {
		f.t.Errorf("the file was not restored: %v", err)
	}
}

func wantCode(t *testing.T, err error, code job.Code) {
	t.Helper()
	if failure, ok := errors.AsType[*job.Error](err); !ok || failure == nil || failure.Code != code {
		t.Fatalf("the error is %v, want %s", err, code)
	}
}

func wantChanged(t *testing.T, report *Report, files ...string) {
	t.Helper()
	if changes := report.Outcome.Result.Changes; changes == nil || !slices.Equal(changes.Files, files) {
		t.Errorf("the changes are %+v, want %q", changes, files)
	}
}

func wantNoDirs(t *testing.T, host *Host) {
	t.Helper()
	host.Launchers.Close() // A running probe has a directory too.
	if dirs, err := host.WorkerDir.Dirs(); err != nil || len(dirs) > 0 {
		t.Errorf("the worker has the directories %v, with the error %v", dirs, err)
	}
}

func TestAFollowUpIsWarmAndAnotherWorkerRestoresTheConversation(t *testing.T) {
	f := setUp(t)
	host := f.newHost()
	first := f.turn(host, "write:a")
	wantChanged(t, first, "a")
	if !IsWarm(host, &job.Job{Request: request(job.KindTurn, "")}, &f.conversation) {
		t.Error("the conversation is not warm")
	}
	second := f.turn(host, "say:hello")
	wantChanged(t, second)
	if second.Outcome.Output != "hello" || second.Outcome.Result.PID != first.Outcome.Result.PID {
		t.Errorf("the follow-up's outcome is %+v", second.Outcome)
	}

	third := f.turn(f.newHost(), "go on")
	f.wantEarlier("write:a", "say:hello")
	f.wantFile("a")
	starts := []string{first.Measured.Start, second.Measured.Start, third.Measured.Start}
	if !slices.Equal(starts, []string{"cold", "warm", "cold"}) {
		t.Errorf("the starts were %q", starts)
	}
	if IsWarm(host, &job.Job{Request: request(job.KindTurn, "")}, &f.conversation) {
		t.Error("the first worker's stale CLI counts as warm")
	}
}

func TestARefusedTurnIsTriedFirstAndThenItsWorkIsReported(t *testing.T) {
	f := setUp(t)
	host := f.newHost()
	f.turn(host, "hello")
	refused := f.run(host, request(job.KindTurn, "write:a refuse"))
	wantCode(t, refused.Err, job.ModelError)
	wantChanged(t, refused, "a")

	f.turn(host, "go on")
	f.wantEarlier("hello")
	if len(f.calls) != 2 || len(f.calls[0].Earlier) != 2 {
		t.Fatalf("the agent got %d prompts, want one with the refused turn and one without", len(f.calls))
	}
	const want = "go on\n\n(Some of your work before this message had to be dropped from the conversation, but what your tools did " +
		`stays done. These files changed, and perhaps others: ["a"]. Look at the workspace before you rely on what you remember of it.)`
	if got := f.calls[1].Prompt; len(got) != 2 || got.Text() != want {
		t.Errorf("the prompt has %d parts, and reads %q", len(got), got.Text())
	}
}

func TestATimedOutTurnKeepsItsWordsAndItsPlaceInTheConversation(t *testing.T) {
	f := setUp(t)
	host := f.newHost()
	hanging := request(job.KindTurn, "say:so-far hang")
	hanging.Timeout = time.Nanosecond
	report := f.run(host, hanging)
	wantCode(t, report.Err, job.Timeout)
	if report.Outcome.Output != "so-far" || host.Pool.Warm() != 0 {
		t.Errorf("the output is %q, and %d CLIs are warm", report.Outcome.Output, host.Pool.Warm())
	}
	f.turn(host, "go on")
	f.wantEarlier("say:so-far hang")
}

func TestNoPromptIsSentOnceTheLeaseHasRunOut(t *testing.T) {
	f := setUp(t)
	f.leaseErr = errors.New("the lease has run out")
	report := f.run(f.newHost(), request(job.KindTurn, "hello"))
	if !errors.Is(report.Err, f.leaseErr) || report.PromptSent || len(f.calls) > 0 {
		t.Errorf("the job ended with %v, after %d prompts", report.Err, len(f.calls))
	}
}

func TestAPanicEndsOnlyItsTurnAndItsCLI(t *testing.T) {
	f := setUp(t)
	host := f.newHost()
	f.turn(host, "hello")
	wantCode(t, f.run(host, request(job.KindTurn, "panic")).Err, job.WorkerLost)
	f.turn(host, "go on")
	f.wantEarlier("hello")
}

func TestATurnThatCouldNotBeSavedIsSavedWithTheNextOrLostInTheOpen(t *testing.T) {
	f := setUp(t)
	host := f.newHost()
	unsavedTurn := func(prompt string) {
		f.blobs.broken.Store(true)
		defer f.blobs.broken.Store(false)
		report := f.run(host, request(job.KindTurn, prompt))
		wantCode(t, report.Outcome.Result.Error, job.StoreError)
		if report.Err != nil || report.Outcome.Output != "answer" || !f.conversation.Checkpoint.Unsaved {
			t.Fatalf("the turn ended with %v and %+v", report.Err, report.Outcome)
		}
	}
	unsavedTurn("write:a say:answer")
	host.Pool.CloseIdle()
	f.turn(host, "saved")

	unsavedTurn("say:answer")
	other := f.newHost()
	wantCode(t, f.run(other, request(job.KindTurn, "elsewhere")).Err, job.SessionLost)
	f.turn(other, "again")
	f.wantEarlier("write:a say:answer", "saved")
	f.wantFile("a")
}

func TestATaskLeavesOnlyItsChangesAndGetsASecondTryAtItsSchema(t *testing.T) {
	f := setUp(t)
	host := f.newHost()
	task := request(job.KindTask, "write:a say:prose")
	task.Schema = `{"type":"object"}`
	report := f.run(host, task)
	if report.Err != nil || report.Outcome.Output != "{}" || report.Outcome.Checkpoint != nil {
		t.Fatalf("the task ended with %v and %+v", report.Err, report.Outcome)
	}
	f.wantEarlier("write:a say:prose\n\nYour final answer must be JSON alone, with nothing before or after it, " +
		"and meet this JSON Schema:\n" + task.Schema)
	wantChanged(t, report, "a")
	wantNoDirs(t, host)
}

func TestAReviewGetsTheChangesInItsPrompt(t *testing.T) {
	f := setUp(t)
	project := testenv.Dir(t)
	testenv.Commit(t, project, map[string]string{"a": "old\n"})
	f.settings = map[string]string{"SHIM_WORKDIR": project}
	host := f.newHost()
	review := request(job.KindReview, "Review.")
	review.Permission = job.Read
	review.Review = &job.Review{}
	if report := f.run(host, review); report.Err != nil || report.Outcome.Output != nothingToReview || report.PromptSent {
		t.Fatalf("without changes, the review ended with %v and %+v", report.Err, report.Outcome)
	}

	f.conversation = job.Conversation{UID: job.NewToken()}
	testenv.Write(t, project+"/a", "new\n")
	testenv.Must(t, f.run(host, review).Err)
	got := f.calls[0].Prompt.Text()
	if !strings.HasPrefix(got, "Review.\n\nThe changes:\n\ndiff --git") || !strings.HasSuffix(got, "-old\n+new\n") {
		t.Errorf("the prompt is %q", got)
	}
}

func TestACopyIsTrustedOnlyIfItsOriginalIs(t *testing.T) {
	f := setUp(t)
	root := testenv.Dir(t)
	testenv.Write(t, root+"/agents.yaml", "agents: {"+workertest.Name+": {command: [sh], trusted_repos: ['file://"+root+"/mine']}}")
	f.settings = map[string]string{"SHIM_WORKDIR": root, "SHIM_AGENTS_FILE": root + "/agents.yaml"}
	host := f.newHost()
	for name, want := range map[string]bool{"mine": true, "theirs": false} {
		testenv.Commit(t, root+"/"+name, map[string]string{"sub/a": "old\n"})
		f.conversation = job.Conversation{UID: job.NewToken()}
		task := request(job.KindTask, "write:a")
		task.Directory = name + "/sub"
		task.Isolate = true
		wantChanged(t, f.run(host, task), "sub/a")
		if launch := f.calls[0].Launch; launch.Trusted != want || strings.HasPrefix(launch.Dir, root) {
			t.Errorf("the agent for %s works in %s, and trusts it: %v", name, launch.Dir, launch.Trusted)
		}
	}
}

func TestAPushFromAnotherWorkerSendsTheStoredFilesAndLeavesNoCopy(t *testing.T) {
	f := setUp(t)
	remote := testenv.Dir(t)
	testenv.Commit(t, remote, map[string]string{"a": "old\n"})
	source := job.Source{Repo: "file://" + remote}
	f.settings = map[string]string{"SHIM_ALLOWED_REPOS": source.Repo}
	turn := request(job.KindTurn, "write:b")
	turn.Source = source
	turn.Access = job.RepoAccess{All: true}
	testenv.Must(t, f.run(f.newHost(), turn).Err)

	other := f.newHost()
	push := request(job.KindPush, "Add b")
	push.Access = turn.Access
	push.Push = &job.Push{Branch: "fix"}
	testenv.Must(t, f.run(other, push).Err)
	got := testenv.Git(t, remote, "show", "--format=%s", "--name-only", "agentshim/fix")
	if strings.Join(strings.Fields(got), " ") != "Add b b" {
		t.Errorf("the branch's commit is %q", got)
	}
	if len(f.conversation.Checkpoint.Pushes) == 0 {
		t.Error("the push was not recorded")
	}
	wantNoDirs(t, other)
}

func TestJobsThatAWorkerCannotRunFailBeforeAnythingStarts(t *testing.T) {
	f := setUp(t)
	host := f.newHost()
	guest := request(job.KindTurn, "hello")
	guest.NeedsIsolation = true
	wantCode(t, f.run(host, guest).Err, job.AgentUnavailable)
	wantCode(t, f.run(host, request("a later kind", "hello")).Err, job.AgentUnavailable)
	wantCode(t, f.run(host, request(job.KindPush, "no repository")).Err, job.WorkspaceError)
	host.DiskIsFull = func() bool { return true }
	wantCode(t, f.run(host, request(job.KindTurn, "hello")).Err, job.StoreError)
	wantNoDirs(t, host)
}
