package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// confinedRig returns a rig whose services confine their agents, and give them the programs of rig.RealWork.
func confinedRig(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.Env = r.Env.With(r.RealWorkEnv(), rig.Env{"SHIM_ISOLATION": "context"})
	return r
}

var trusted = rig.Env{"SHIM_TRUSTED_CALLERS": "true"}

func TestATestSuitesCommandsWorkInNamespaces(t *testing.T) {
	t.Parallel()
	confinedRig(t).Only("claude").StartWith(rig.AsRoot(), "serve").Client().Talk("claude").Do(rig.RealWork())
}

func TestSlowATestSuitesCommandsWorkInNamespacesWithTheOtherCLIs(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"codex", "gemini"} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			confinedRig(t).Only(agent).StartWith(rig.AsOrdinaryUser(), "serve").Client().Talk(agent).Do(rig.RealWork())
		})
	}
}

func TestSlowToolsWorkInTheSandbox(t *testing.T) {
	t.Parallel()
	r := confinedRig(t).StandIn()
	r.Serve(r.SlowWorkEnv()).Client().Talk("claude").Do(rig.SlowWork())
}

func TestTrustedCallersShareAContainersTmpAndNoSecret(t *testing.T) {
	t.Parallel()
	client := confinedRig(t).Only("claude").StartWith(rig.AsInCompose(), "serve", trusted).Client()
	first := client.Talk("claude")
	first.Do(rig.RealWork())
	work := lastLine(first.Say("[[shell echo shared > /tmp/note; echo private > file; pwd]]").Output)
	data, _, _ := strings.Cut(work, "/workers/")
	output := client.Talk("claude").Say(fmt.Sprintf("[[shell cat /tmp/note %s/file; ls %s/state]]", work, data)).Output
	rig.Contains(t, output, "shared", "file: Permission denied", "state': Permission denied")
}

func lastLine(output string) string { return output[strings.LastIndex(output, "\n")+1:] }

// underFilter returns a wrapper that runs its command under a seccomp filter. The filter is a Python list, and may use the calls' numbers.
func underFilter(filter string) []string {
	return []string{"/usr/bin/python3", "-c", `import ctypes, os, platform, struct, sys
libc = ctypes.CDLL(None)
mount, prctl = {"x86_64": (165, 157), "aarch64": (40, 167)}[platform.machine()]
program = ` + filter + `
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
assert libc.prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
assert libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0) == 0  # PR_SET_SECCOMP
os.execv(sys.argv[1], sys.argv[1:])`}
}

const (
	// refusingMounts lets a command make a user namespace and gives EACCES for each mount, as Ubuntu's AppArmor does.
	refusingMounts = "[(0x20, 0, 0, 0), (0x15, 0, 1, mount), (6, 0, 0, 0x5000d), (6, 0, 0, 0x7fff0000)]"
	// refusingSubreapers gives EINVAL for PR_SET_CHILD_SUBREAPER, as an old gVisor does.
	refusingSubreapers = "[(0x20, 0, 0, 0), (0x15, 0, 3, prctl), (0x20, 0, 0, 16), (0x15, 0, 1, 36), " +
		"(6, 0, 0, 0x50016), (6, 0, 0, 0x7fff0000)]"
)

func TestWithoutNamespacesTheMachinesTmpStaysClosed(t *testing.T) {
	t.Parallel()
	ubuntu := rig.AsOrdinaryUser()
	ubuntu.Wrapper = underFilter(refusingMounts)
	tests := map[string]struct {
		privileges rig.Privileges
		env        rig.Env
		work       []rig.Work
	}{
		"in a pod":             {rig.AsInCompose(), nil, rig.WorkNamed("java", "maven", "npm-global")},
		"with data in /tmp":    {rig.WithoutUserNamespaces(), trusted, rig.WorkNamed("git-mv")},
		"as root":              {rig.AsRootWithoutUserNamespaces(), trusted, rig.WorkNamed("unix-socket")},
		"with unusable mounts": {ubuntu, nil, rig.WorkNamed("git-hook")},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			serve := confinedRig(t).StandIn().StartWith(test.privileges, "serve", test.env)
			talk := serve.Client().Talk("claude")
			talk.Do(test.work)
			testenv.Eventually(t, time.Minute, "the limit is stated", func() bool { return strings.Contains(serve.Log(), "have no /tmp") })
			const attempts = `[[shell for command in 'ls /tmp' 'ls /dev/shm' 'test -t 3 3<>/dev/ptmx' 'ipcmk -Q'; do
				sh -c "$command" >/dev/null 2>&1 || echo refused; done]]`
			rig.Equal(t, talk.Say(attempts).Output, "ok"+strings.Repeat("\nrefused", 4))
		})
	}
}

// occupy leaves something of each kind that a conversation has for itself, and holds a terminal and a socket until the turn ends.
const occupy = `import os, socket, time
os.system("touch /tmp/mine /dev/shm/mine; ipcmk -Q")
os.openpty()
server = socket.socket(socket.AF_UNIX)
server.bind("/tmp/socket")
server.listen()
os.rename("/tmp/mine", "/tmp/ready")
time.sleep(300)`

// lookAround prints what occupy has left. It is given the real path of occupy's /tmp.
const lookAround = `ls /tmp/ready /dev/shm/mine /dev/pts/0 2>/dev/null; ipcs -q | grep -c 0x
	python3 -c 'import socket as s; s.socket(s.AF_UNIX).connect("%s/socket"); print("connected")' 2>/dev/null; echo looked`

func TestConversationsSeeNothingOfEachOthersTmpAndTerminals(t *testing.T) {
	t.Parallel()
	for _, parent := range []string{"/tmp", "/var/tmp"} {
		t.Run(parent, func(t *testing.T) {
			t.Parallel()
			dir := testenv.DirIn(t, parent)
			user := rig.AsOrdinaryUser()
			user.Give(t, dir)
			// Landlock 6 does not guard a socket's path. Trust changes nothing where there are namespaces.
			env := rig.Env{"TMPDIR": dir, "SHIM_LANDLOCK_ABI": "6"}
			client := confinedRig(t).StandIn().StartWith(user, "serve", env, trusted).Client()
			first := client.Talk("claude")
			temp := lastLine(first.Say("[[shell touch $TMPDIR/file; rm -r $TMPDIR/* && echo $TMPDIR/.tmp]]").Output)
			look := fmt.Sprintf(lookAround, temp)
			first.Send("[[shell python3 -c '"+occupy+"' >/dev/null & until test -e /tmp/ready; do sleep 0.05; done\n"+
				"("+look+") > /tmp/part; mv /tmp/part /tmp/seen; wait]]", noWait)
			testenv.Eventually(t, time.Minute, "the first conversation has written in its temp folder", func() bool {
				_, err := os.Stat(filepath.Join(temp, "seen"))
				return err == nil
			})
			rig.Equal(t, readFile(t, temp+"/seen"), "/dev/pts/0\n/dev/shm/mine\n/tmp/ready\n1\nconnected\nlooked\n")
			rig.Equal(t, client.Talk("claude").Say("[[shell "+look+"]]").Output, "ok\n0\nlooked")
			for _, mine := range []string{"/tmp/ready", "/dev/shm/mine"} {
				if _, err := os.Stat(mine); err == nil {
					t.Errorf("%s is on the machine", mine)
				}
			}
		})
	}
}

// mountProbes prints the name of each attempt that works. It is given a read-only folder and a closed file in the machine's /tmp.
const mountProbes = `readable=$1 closed=$2
try() { name=$1; shift; sh -c "$*" >/dev/null 2>&1 && echo "can:$name"; }
for prefix in "" "unshare --map-root-user --mount --propagation unchanged"; do
	for mounted in /tmp /dev/shm /dev/pts /etc/passwd; do try "unmount $mounted" "$prefix umount --lazy $mounted"; done
	try remount "$prefix mount -o remount,bind,rw $readable"
	try write "$prefix mkdir $readable/new"
	try read "$prefix cat $closed"
done
try move "mv $(dirname $readable) /tmp/moved"
try chmod "chmod 700 $readable"
try change-passwd "echo >> /etc/passwd"
try fill-memory "fallocate -l 513M /dev/shm/large"
try read-granted "cat $readable/file"
try chmod-by-link "touch /tmp/own; ln -s /tmp/own link; chmod 600 link"
test "$(getent passwd "$(id -u)" | cut -d: -f1,6)" = "$USER:$HOME" && test "$(id -u)" != 0 && echo has-entry`

func TestAnAgentAndASetUpCommandCannotUndoTheirMounts(t *testing.T) {
	t.Parallel()
	for _, privileges := range []rig.Privileges{rig.AsOrdinaryUser(), rig.AsRoot()} {
		t.Run(privileges.Name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).StandIn()
			dir := testenv.Dir(t)
			origin := dir + "/origin"
			for name, content := range (files{"readable/file": "", "readable/probes.sh": mountProbes, "closed": ""}) {
				testenv.Write(t, dir+"/"+name, content)
			}
			testenv.Commit(t, origin, files{"file": ""})
			testenv.Must(t, os.Symlink("readable", dir+"/link"))
			probe := fmt.Sprintf("sh %s/link/probes.sh %[1]s/readable %[1]s/closed", dir)
			repos := fmt.Sprintf("repos:\n  - {url: 'file://%s', setup: '%s > log; rm link'}\n", origin, probe)
			agentsFile := withFile(r, "SHIM_AGENTS_FILE", repos)
			privileges.Give(t, dir, dir+"/readable", dir+"/closed", origin, origin+"/.git", agentsFile, filepath.Dir(agentsFile))
			env := rig.Env{"SHIM_ISOLATION": "context", "SHIM_READ_PATHS": dir + "/link", "SHIM_ALLOWED_REPOS": "file://" + origin}
			talk := r.StartWith(privileges, "serve", env).Client().Talk("claude", rig.Args{"repo": "file://" + origin})
			for _, command := range []string{probe, "cat log"} {
				rig.Equal(t, talk.Say("[[shell "+command+"]]").Output, "ok\ncan:read-granted\ncan:chmod-by-link\nhas-entry")
			}
		})
	}
}

// moveProbes prints the name of each move between folders that works. It is given a file that it may only read.
const moveProbes = `import os, signal, sys
readable = sys.argv[1]
os.makedirs("a/folder"); os.mkdir("b"); open("a/file", "w"); os.symlink(readable, "a/link")
def under_signals():
    signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    for _ in range(300): os.rename("b/file", "a/file"); os.rename("a/file", "b/file")
    signal.setitimer(signal.ITIMER_REAL, 0)
for name, probe in {
    "rename": lambda: os.rename("a/file", "b/file"),
    "folder": lambda: os.rename("a/folder/", "b/folder/"),
    "link": lambda: os.link("b/file", "a/other"),
    "signals": under_signals,
    "out": lambda: os.rename("b/file", readable),
    "in": lambda: os.rename(readable, "b/taken"),
    "link-in": lambda: os.link(readable, "b/taken"),
    "follow": lambda: os.link("a/link", "b/taken", src_dir_fd=os.open(".", 0), follow_symlinks=True),
}.items():
    try:
        probe()
        print(name, end=" ")
    except OSError:
        pass
print("probed")`

func TestFilesMoveBetweenFoldersOnLandlock1(t *testing.T) {
	t.Parallel()
	for _, privileges := range []rig.Privileges{rig.AsOrdinaryUser(), rig.WithoutUserNamespaces()} {
		t.Run(privileges.Name, func(t *testing.T) {
			t.Parallel()
			dir := testenv.Dir(t)
			testenv.Write(t, dir+"/probes.py", moveProbes)
			privileges.Give(t, dir, dir+"/probes.py")
			env := rig.Env{"SHIM_LANDLOCK_ABI": "1", "SHIM_ONE_CONTEXT": "true", "SHIM_READ_PATHS": dir}
			talk := confinedRig(t).StandIn().StartWith(privileges, "serve", env).Client().Talk("claude")
			talk.Do(rig.WorkNamed("git-mv"))
			turn := talk.Say(fmt.Sprintf("[[shell python3 %s/probes.py %[1]s/probes.py]]", dir))
			rig.Equal(t, turn.Output, "ok\nrename folder link signals probed")
		})
	}
}

func TestTheKernelKillsCommandsBeforeTheWorker(t *testing.T) {
	t.Parallel()
	own := readFile(t, "/proc/self/oom_score_adj")
	for isolation, permission := range map[string]string{"user": "full", "context": "edit"} {
		serve := rig.New(t).StandIn().Unprivileged().Serve(rig.Env{"SHIM_ISOLATION": isolation})
		talk := serve.Client().Talk("claude", rig.Args{"permission": permission})
		turn := talk.Say("[[shell cat /proc/$PPID/oom_score_adj /proc/self/oom_score_adj]]")
		rig.Equal(t, turn.Output, "ok\n1000\n1000")
		for _, pid := range []int{serve.PID(), serve.Reapers()[0]} {
			rig.Equal(t, readFile(t, fmt.Sprintf("/proc/%d/oom_score_adj", pid)), own)
		}
	}
}

// A checkout's files all have the same time, so only the rest of git's stat check tells these two apart.
func TestRootsAgentSeesThatAFileWasMovedOverOneOfTheSameSize(t *testing.T) {
	t.Parallel()
	origin := testenv.Dir(t)
	testenv.Commit(t, origin, files{"a": "one", "b": "two"})
	serve := confinedRig(t).StandIn().StartWith(rig.AsRoot(), "serve", rig.Env{"SHIM_ALLOWED_REPOS": "file://" + origin})
	talk := serve.Client().Talk("claude", rig.Args{"repo": "file://" + origin})
	rig.Contains(t, talk.Say("[[shell mv a b; git status --short]]").Output, " M b")
}
