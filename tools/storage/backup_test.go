package storage_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// load keeps a service busy with turns, forks and resets.
type load struct {
	// talks go on throughout. The first has been forked and reset, and only its forks are left.
	talks []*rig.Conversation
	// done counts each talk's completed turns, and rounds counts all the forks that have been reset.
	done   []atomic.Int32
	rounds atomic.Int32
	stop   func()
}

// turnText makes a turn that leaves its number in both the transcript and the workspace.
func turnText(number int32) string {
	return fmt.Sprintf("[[note %d]] [[shell echo %[1]d >> turns]]", number)
}

func startLoad(t *testing.T, client *rig.Client, repo string) *load {
	const talks = 2
	l := &load{done: make([]atomic.Int32, talks)}
	var isStopping atomic.Bool
	var running sync.WaitGroup
	l.stop = func() {
		isStopping.Store(true)
		running.Wait()
	}
	t.Cleanup(l.stop)
	say := func(talk *rig.Conversation, text string, args ...rig.Args) bool {
		turn := <-talk.Go(text, args...)
		if turn.State != "completed" || turn.RawError != "" {
			t.Errorf("under load, a turn is %s: %s %s", turn.State, turn.RawError, turn.Output)
		}
		return !t.Failed() && !isStopping.Load()
	}

	// The talks are forks of a conversation that is gone, so they rest on blobs of another owner, and on a base.
	parent := client.Talk("claude", full)
	parent.Say(turnText(0), rig.Args{"repo": repo})
	for i := range talks {
		talk := client.Talk("claude", full)
		talk.Say(turnText(1), rig.Args{"fork_from": parent.Args["context_id"]})
		l.done[i].Store(1)
		l.talks = append(l.talks, talk)
		running.Go(func() {
			for say(talk, turnText(l.done[i].Load()+1)) {
				l.done[i].Add(1)
			}
		})
	}
	client.Call("reset_session", rig.Args{"agent": "claude", "context_id": parent.Args["context_id"]})
	origin := client.Talk("claude", full)
	origin.Say(turnText(0), rig.Args{"repo": repo})
	running.Go(func() {
		for {
			fork := client.Talk("claude", full)
			if !say(fork, turnText(1), rig.Args{"fork_from": origin.Args["context_id"]}) {
				return
			}
			reply, err := client.Try(t.Context(), "reset_session", rig.Args{"agent": "claude", "context_id": fork.Args["context_id"]})
			if err != nil || reply.IsError {
				t.Errorf("under load, a reset gave %s, %v", reply.Text, err)
			}
			l.rounds.Add(1)
		}
	})
	return l
}

func (l *load) waitForARound(t *testing.T) {
	before := l.rounds.Load()
	testenv.Eventually(t, patience, "a fork has been reset", func() bool { return l.rounds.Load() > before || t.Failed() })
}

// wantEveryConversationGoesOn checks that each one's transcript and workspace are of the same turn.
// It returns how many turns each had, by its ID.
func wantEveryConversationGoesOn(t *testing.T, client *rig.Client) map[any]int {
	var page struct{ Sessions []struct{ ContextID string } }
	client.Decode("list_sessions", rig.Args{"agent": "claude"}, &page)
	turns := map[any]int{}
	for _, session := range page.Sessions {
		talk := client.Talk("claude", full, rig.Args{"context_id": session.ContextID})
		notes, hasNotes := strings.CutPrefix(talk.Say("[[recall]]").Output, "You told me: 0")
		if !hasNotes {
			t.Fatalf("%s has forgotten its first turn: %q", session.ContextID, notes)
		}
		want := "from the repository|0|" + strings.ReplaceAll(strings.TrimPrefix(notes+", ", ", "), ", ", "|") + "end"
		rig.Contains(t, talk.Say(`[[shell cat README turns | tr '\n' '|'; echo end]]`).Output, want)
		turns[session.ContextID] = strings.Count(notes, ",")
	}
	return turns
}

func testBackupUnderLoad(t *testing.T, server *rig.S3Server) {
	repo := filepath.Join(testenv.Dir(t), "repo")
	testenv.Commit(t, repo, map[string]string{"README": "from the repository\n"})
	mayClone := rig.Env{"SHIM_ALLOWED_REPOS": "file://" + repo}
	backUp := func(r *rig.Rig, client *rig.Client) (file string, wantRestored func(*rig.Client)) {
		l := startLoad(t, client, "file://"+repo)
		l.waitForARound(t)
		atLeast := []int32{l.done[0].Load(), l.done[1].Load()}
		file = filepath.Join(testenv.Dir(t), "backup")
		r.Run(nil, "backup", file).Want(t, 0, "Backed up")
		l.stop()
		return file, func(restored *rig.Client) {
			turns := wantEveryConversationGoesOn(t, restored)
			for i, talk := range l.talks {
				if got := turns[talk.Args["context_id"]]; got < int(atLeast[i]) {
					t.Errorf("a conversation has %d turns, but had completed %d before the backup", got, atLeast[i])
				}
			}
		}
	}

	single := newRig(t)
	single.Env = single.Env.With(mayClone)
	serve := single.Serve()
	file, wantRestored := backUp(single, serve.Client())
	serve.Stop()

	split := newRig(t).Split()
	split.Env = split.Env.With(mayClone, server.Env("backup"))
	split.Run(nil, "restore", file).Want(t, 0, "Restored", "into the Redis")
	gateway := split.Gateway()
	worker := split.Worker("claude")
	wantRestored(gateway.Client())
	split.Run(nil, "restore", file).Want(t, 2, "is running: stop every gateway and worker")
	file, wantRestored = backUp(split, gateway.Client())
	worker.Stop()

	back := newRig(t)
	back.Env = back.Env.With(mayClone)
	back.Run(nil, "restore", file).Want(t, 0, "Restored")
	wantRestored(back.Serve().Client())
}

func TestJobsThatABackupCaughtUnfinishedEndOnceAndAreNotRunAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	prompts := filepath.Join(testenv.Dir(t), "prompts")
	r.Env = r.Env.With(rig.Env{"STANDIN_JOURNAL": prompts, "SHIM_PASS_ENV": "STANDIN_*", "SHIM_DRAIN_S": "0.1"})
	countPrompts := func(text string) int {
		journal, _ := os.ReadFile(prompts) // It is missing before the first prompt.
		return strings.Count(string(journal), text)
	}
	original := r.Serve()
	talk := original.Client().Talk("claude", full)
	talk.Say("[[note a]]")
	running := talk.Send("[[note running]] [[shell sleep 600]]", rig.Args{"wait_s": 0})
	queued := talk.Send("[[note queued]]", rig.Args{"wait_s": 0})
	testenv.Eventually(t, patience, "the turn has begun", func() bool { return countPrompts("note running") == 1 })
	archive := r.Run(nil, "backup").Want(t, 0)
	original.Stop()
	queuedBefore := countPrompts("note queued")

	elsewhere := rig.Env{"SHIM_DATA_DIR": testenv.Dir(t)}
	restore := r.Command(elsewhere, "restore")
	restore.Stdin = strings.NewReader(archive)
	rig.Run(t, restore).Want(t, 0, "will not run again: 2")
	client := r.Serve(elsewhere).Client()
	for _, id := range []string{running.JobID, queued.JobID} {
		client.Refuses("wait_for_job", rig.Args{"job_id": id}, "worker_lost", "restored from a backup")
	}
	talk.Via(client).Recalls("a")
	rig.Equal(t, []int{countPrompts("note running"), countPrompts("note queued")}, []int{1, queuedBefore})
}

func TestWhatBackupAndRestoreRefuse(t *testing.T) {
	t.Parallel()
	r := newRig(t).Local()
	dir := testenv.Dir(t)
	file := filepath.Join(dir, "backup")
	r.Run(nil, "backup", file).Want(t, 2, "nothing is stored in "+r.DataDir())
	r.Run(nil, "ask", "claude", "--context", "one", "[[note a]]").Want(t, 0)
	r.Run(nil, "backup", dir).Want(t, 2, "not a regular file")
	r.Run(nil, "backup", file).Want(t, 0, "Backed up 1 conversations")
	r.Run(nil, "restore", file).Want(t, 2, "the local engine (process", "is running in "+r.DataDir())
	r.Run(nil, "engine", "stop", "--now").Want(t, 0)
	r.Run(nil, "restore", file).Want(t, 2, "not empty", "store.db")

	r.Run(nil, "backup", file).Want(t, 0, "Backed up 1 conversations") // Nothing is running now.
	rig.Equal(t, rig.Shell(t, "sh", "-c", "cd "+dir+" && stat -c '%n %a' *"), "backup 600\n")
	r.Run(nil, "restore", "--check", file).Want(t, 0, "The backup is whole")
	whole, err := os.ReadFile(file)
	testenv.Must(t, err)
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 1
	target := testenv.Dir(t)
	for _, damaged := range [][]byte{whole[:len(whole)-1], flipped} {
		testenv.Write(t, file, string(damaged))
		r.Run(nil, "restore", "--data-dir", target, file).Want(t, 2, "cut short or damaged", "Nothing was restored")
		rig.Equal(t, rig.Shell(t, "ls", "-A", target), "")
	}
}

func TestServeIsBackedUpWhicheverOfItsPartsIsEmbedded(t *testing.T) {
	t.Parallel()
	for _, embedded := range []string{"SHIM_REDIS_URL", "SHIM_NATS_URL"} {
		r := newRig(t).Split()
		r.Env[embedded] = ""
		service := r.Serve()
		service.Client().Talk("claude").Say("[[note a]]")
		r.Run(nil, "backup").Want(t, 0, "Backed up 1 conversations")
		for _, path := range []string{"/engine/backup", "/backup"} {
			rig.Equal(t, statusOf(t, service.URL+path) >= 400, true)
		}
	}
}

// statusOf posts to a gateway as its owner.
func statusOf(t *testing.T, url string) int {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, nil)
	testenv.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+rig.Token)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	testenv.Must(t, response.Body.Close())
	return response.StatusCode
}
