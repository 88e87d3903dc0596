package chaos_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const (
	developers = 3
	// maxProjects is how many conversations a developer has before resetting one.
	maxProjects = 3
	readme      = "Only the base has this file.\n"
)

// remote is a repository whose default branch moves. Each of its commits has a tag.
type remote struct {
	t   *testing.T
	dir string

	mu      sync.Mutex
	commits int
}

func newRemote(t *testing.T) *remote {
	r := &remote{t: t, dir: testenv.Dir(t)}
	r.advance()
	return r
}

func (r *remote) url() string { return "file://" + r.dir }

func (r *remote) advance() {
	r.mu.Lock()
	defer r.mu.Unlock()
	tag := fmt.Sprint("v", r.commits)
	testenv.Commit(r.t, r.dir, map[string]string{".gitignore": "bulk\n", "README": readme, "version": tag})
	testenv.Git(r.t, r.dir, "tag", tag)
	r.commits++
}

func (r *remote) anyTag(random *rand.Rand) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprint("v", random.IntN(r.commits))
}

// project is what a developer knows of a conversation on the repository. Each step of a turn adds a line to the file "log".
type project struct {
	id string
	// saved has the lines of the turns that completed without an error, in order.
	saved []string
	// possible has all the lines that the file may have.
	possible []string
	// wasReplaced says that create_new has been used on it.
	wasReplaced bool
}

// stepKinds are what a developer does.
var stepKinds = []string{"head", "ref", "turn", "compaction", "chat", "fork", "create_new", "reset"}

// team is developers who work on one repository.
type team struct {
	developers []*developer

	mu sync.Mutex
	// done counts the steps of each kind that have succeeded.
	done map[string]int
}

// startTeam adds developers to a load, which also stops them.
func startTeam(l *load, r *remote, seed uint64) *team {
	started := &team{done: map[string]int{}}
	for i := range developers {
		random := rand.New(rand.NewPCG(seed, uint64(clients+i)))
		d := &developer{load: l, team: started, remote: r, random: random, name: fmt.Sprint("d", i)}
		started.developers = append(started.developers, d)
		l.running.Go(func() {
			for !l.stopping.Load() && !l.t.Failed() {
				d.step()
			}
		})
	}
	return started
}

func (t *team) count(kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done[kind]++
}

func (t *team) hasTakenEachKindOfStep() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.done) == len(stepKinds)
}

// developer begins, continues, forks, replaces and resets conversations on the repository, one step at a time.
type developer struct {
	load   *load
	team   *team
	remote *remote
	random *rand.Rand
	name   string
	// projects are in the order begun.
	projects []*project
	// plan has the next steps. Each kind comes once in a round.
	plan  []func()
	names int
}

func (d *developer) step() {
	if len(d.plan) == 0 {
		d.plan = []func(){d.beginAtHead, d.beginAtTag, d.goOn, d.compact, d.chat, d.fork, d.fork, d.replace}
		shuffle(d.random, d.plan)
	}
	switch {
	case len(d.projects) == 0:
		d.beginAtHead()
	case len(d.projects) > maxProjects:
		d.drop(pick(d.random, d.projects))
		d.team.count("reset")
	default:
		d.plan[0]()
		d.plan = d.plan[1:]
	}
}

func (d *developer) newName() string {
	d.names++
	return fmt.Sprintf("%s.%d", d.name, d.names)
}

func (d *developer) beginAtHead() {
	if d.random.IntN(2) == 0 {
		d.remote.advance()
	}
	d.begin("head", &project{id: d.newName()}, rig.Args{"repo": d.remote.url()})
}

func (d *developer) beginAtTag() {
	d.begin("ref", &project{id: d.newName()}, rig.Args{"repo": d.remote.url(), "ref": d.remote.anyTag(d.random)})
}

func (d *developer) goOn() {
	if d.send(pick(d.random, d.projects), nil, "", "", "")() {
		d.team.count("turn")
	}
}

// compact stores a large file and deletes it again, after which the files' chain is not worth keeping.
// It takes two turns for that, or two steps of one.
func (d *developer) compact() {
	const create, remove = "yes | head -c 9000000 > bulk", "rm bulk"
	p := pick(d.random, d.projects)
	var isDone bool
	if d.random.IntN(2) == 0 {
		isDone = d.send(p, nil, create)() && d.send(p, nil, remove)()
	} else {
		isDone = d.send(p, nil, create, remove, "")()
	}
	if isDone {
		d.team.count("compaction")
	}
}

// chat sends so many messages that a conversation's present checkpoints are no longer kept.
func (d *developer) chat() {
	p := pick(d.random, d.projects)
	var jobIDs []string
	for range 20 {
		args := rig.Args{"agent": "claude", "context_id": p.id, "request_id": d.newName(), "text": "hi", "wait_s": 0}
		jobIDs = append(jobIDs, callUntil(d.load, "send_message", args, isConfirmed).JobID)
	}
	for _, jobID := range jobIDs {
		d.load.outcome(jobID)
	}
	d.team.count("chat")
}

// fork forks a conversation while that has a turn under way.
func (d *developer) fork() {
	source := pick(d.random, d.projects)
	awaitSource := d.send(source, nil, "", "")
	forked := &project{id: d.newName(), saved: slices.Clone(source.saved), possible: slices.Clone(source.possible)}
	d.begin("fork", forked, rig.Args{"fork_from": source.id})
	awaitSource()
}

// replace puts a fork of the first conversation in the place of the last.
func (d *developer) replace() {
	source := d.projects[0]
	last := len(d.projects) - 1
	old := d.projects[last]
	if old == source || old.wasReplaced {
		return
	}
	d.projects = d.projects[:last]
	// A paused gateway may yet pass on a message for the old conversation, whose job is no longer there to be joined.
	fresh := &project{id: old.id, saved: slices.Clone(source.saved), possible: slices.Concat(source.possible, old.possible)}
	fresh.wasReplaced = true
	d.begin("create_new", fresh, rig.Args{"fork_from": source.id, "create_new": true})
}

// begin sends a conversation's first message, and gives the conversation up unless that turn is saved.
func (d *developer) begin(kind string, p *project, args rig.Args) {
	if d.send(p, args, "", "")() {
		d.projects = append(d.projects, p)
		d.team.count(kind)
	} else {
		d.drop(p)
	}
}

func (d *developer) drop(p *project) {
	d.load.reset(p.id)
	d.projects = slices.DeleteFunc(d.projects, func(other *project) bool { return other == p })
}

// send submits a turn with a step for each command, which may be empty. Each step first adds its line to the log.
// It returns a function that waits, and reports whether the turn was saved.
func (d *developer) send(p *project, more rig.Args, commands ...string) (await func() bool) {
	name := d.newName()
	var lines []string
	var text strings.Builder
	for i, command := range commands {
		line := fmt.Sprintf("%s/%d", name, i)
		lines = append(lines, line)
		fmt.Fprintf(&text, "[[wait 30ms]] [[shell echo %s >> log; %s]] ", line, command)
	}
	p.possible = append(p.possible, lines...)
	args := rig.Args{"agent": "claude", "context_id": p.id, "request_id": name, "text": text.String(), "wait_s": 0}
	maps.Copy(args, more)
	accepted := callUntil(d.load, "send_message", args, func(reply rig.Turn) bool {
		return isConfirmed(reply) || strings.Contains(reply.RawError, "to fork could not be saved")
	})
	return func() bool {
		if accepted.JobID == "" {
			return false
		}
		result := d.load.outcome(accepted.JobID)
		if strings.HasPrefix(result.RawError, "session_lost") && !strings.Contains(result.RawError, "could not be saved") {
			d.load.t.Errorf("lost bytes: %s in %s ended with %s", name, p.id, result.RawError)
		}
		d.load.ended.add(name, result)
		if isSaved(result) {
			p.saved = append(p.saved, lines...)
		}
		return isSaved(result)
	}
}

// checkFiles reads a file of the base and the log of each conversation from what is stored.
func (d *developer) checkFiles(t *testing.T, gateway *rig.Client) {
	for _, p := range d.projects {
		if got := readFile(gateway, p.id, "README"); got != readme {
			t.Errorf("lost bytes: %s has the README %q", p.id, got)
		}
		lines := strings.Fields(readFile(gateway, p.id, "log"))
		isForeign := func(line string) bool { return !slices.Contains(p.possible, line) }
		saved := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !slices.Contains(p.saved, line) })
		if !slices.Equal(saved, p.saved) || slices.ContainsFunc(lines, isForeign) {
			t.Errorf("lost bytes: %s has the log %v, after the turns %v were saved", p.id, lines, p.saved)
		}
	}
}

// readFile returns the file's text, or else the error's.
func readFile(gateway *rig.Client, contextID, path string) string {
	args := rig.Args{"agent": "claude", "context_id": contextID, "path": path}
	if reply := gateway.Call("read_file", args); reply.IsError {
		return reply.Text
	}
	return gateway.ReadAll("read_file", args)
}
