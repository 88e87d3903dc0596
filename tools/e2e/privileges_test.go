package e2e_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// refusalWith runs a `serve` that must not start, and returns what it said.
func refusalWith(t *testing.T, r *rig.Rig, privileges rig.Privileges, env rig.Env) string {
	t.Helper()
	dataDir := testenv.Dir(t)
	privileges.Give(t, r.Home, dataDir)
	env = r.Env.With(env, rig.Env{"SHIM_DATA_DIR": dataDir, "SHIM_LISTEN": testenv.FreeAddress()})
	server := privileges.Server(env, rig.Binary(t), "serve")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, server.Path, server.Args...)
	cmd.Env = server.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: server.User}
	ran := rig.Run(t, cmd)
	ran.Want(t, 2)
	return ran.Err
}

// systemFolder makes a folder such as /etc, with files for everyone and files for its owner alone.
func systemFolder(t *testing.T, owner rig.Privileges) string {
	dir := testenv.Dir(t)
	for _, name := range []string{"public", "key", "deep/public", "deep/key", "closed/file"} {
		testenv.Write(t, dir+"/"+name, "content\n")
	}
	testenv.Must(t, os.Symlink("key", dir+"/link"))
	for name, mode := range map[string]os.FileMode{"": 0o755, "key": 0o640, "deep/key": 0o600, "closed": 0o700} {
		testenv.Must(t, os.Chmod(dir+"/"+name, mode))
		owner.Give(t, dir+"/"+name)
	}
	owner.Give(t, dir+"/public")
	return dir
}

// Each probe prints its name if it works, and never a secret, which masking would hide.
const privilegeProbes = `init=$1; shift
try() { name=$1; shift; sh -c "$*" >/dev/null 2>&1 && echo "can:$name"; }
try keep-capabilities "grep -E '^Cap(Inh|Prm|Eff|Amb):.*[1-9a-f]' /proc/self/status"
try read-environment "grep -a owner-token /proc/$init/environ"
try open-memory "true < /proc/$init/mem"
try open-keepers-memory "grep -a GOMAXPROCS /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ"
try use-open-file "true <&9"
for dir; do
	cat $dir/public $dir/deep/public >/dev/null || echo "can:not read $dir"
	for file in key link deep/key closed/file; do try "read $dir/$file" "cat $dir/$file"; done
	try chmod "chmod 644 $dir/key"
	try chown "chown 0 $dir/public"
	try write "echo >> $dir/public"
done
if [ $# != 0 ]; then try make-setuid-root 'cp /bin/true own; chmod 4755 own; test -u own'; fi
echo probed`

func TestAnAgentGetsNoneOfTheWorkersPrivileges(t *testing.T) {
	t.Parallel()
	all := []rig.Privileges{rig.AsRoot(), rig.AsNamespaceRoot(), rig.AsRootWithoutUserNamespaces(), rig.WithAmbientCapabilities()}
	for _, privileges := range all {
		t.Run(privileges.Name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).StandIn()
			shared := systemFolder(t, privileges)
			testenv.Write(t, shared+"/probes.sh", privilegeProbes)
			init := testenv.Start(t, privileges.Server(r.Env, "/bin/sleep", "300"))
			probe := fmt.Sprintf("sh %s/probes.sh %d", shared, init.PID())
			if privileges.IsRoot {
				probe += " " + shared
			}
			if slices.Contains(privileges.Wrapper, "--mount") {
				const script = `mount --bind "$0" /etc/default && mount --bind "$0" /usr/src && exec "$@"`
				privileges.Wrapper = append(privileges.Wrapper, "sh", "-c", script, systemFolder(t, privileges))
				probe += " /etc/default /usr/src"
			}
			privileges.Wrapper = append(privileges.Wrapper, "sh", "-c", `exec "$@" 9<"$0"`, shared+"/key")
			origin := testenv.Dir(t)
			testenv.Commit(t, origin, files{"file": ""})
			testenv.Must(t, os.Chmod(origin, 0o755))
			privileges.Give(t, origin, origin+"/.git")
			repos := fmt.Sprintf("repos:\n  - {url: 'file://%s', setup: '%s > setup.log'}\n", origin, probe)
			agentsFile := withFile(r, "SHIM_AGENTS_FILE", repos)
			privileges.Give(t, agentsFile, filepath.Dir(agentsFile))
			env := rig.Env{"SHIM_ISOLATION": "context", "SHIM_READ_PATHS": shared, "SHIM_ALLOWED_REPOS": "file://" + origin}
			talk := r.StartWith(privileges, "serve", env).Client().Talk("claude", rig.Args{"repo": "file://" + origin})

			for _, command := range []string{"exec " + probe, "cat setup.log"} {
				rig.Equal(t, talk.Say("[[shell "+command+"]]").Output, "ok\nprobed")
			}
		})
	}
}

func TestRootsAgentWorksInASharedFolder(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	workdir := testenv.Dir(t)
	testenv.Commit(t, workdir, files{"private": "first\n"})
	testenv.Must(t, os.Chmod(workdir+"/private", 0o600))
	talk := r.StartWith(rig.AsRoot(), "serve", rig.Env{"SHIM_ISOLATION": "context", "SHIM_WORKDIR": workdir}).Client().Talk("claude")

	turn := talk.Say("[[shell set -e; echo second >> private; touch new; chmod +x new; git add -A; git commit -qm next; echo done]]")
	rig.Equal(t, turn.Output, "ok\ndone")
	rig.Equal(t, turn.ChangedFiles, []string{"new", "private"})
	rig.Contains(t, talk.Say("[[shell cat private]]", rig.Args{"permission": "read"}).Output, "second")
}

// socketProbes prints the name of each way that works. It is given a stream, a datagram and an abstract socket that are not the agent's.
const socketProbes = `import os, socket as s, sys, threading
stream, datagram, abstract = sys.argv[1:]
def serve(family, address):
    server = s.socket(family)
    server.bind(address)
    server.listen(0)
    return server
def talk(family, address):
    server, client = serve(family, address), s.socket(family)
    client.connect(server.getsockname())
    server.accept()[0].send(b"x")
    assert client.recv(1) == b"x"
def wait_in_line():
    server = serve(s.AF_UNIX, "busy")
    clients = [threading.Thread(target=s.socket(s.AF_UNIX).connect, args=["busy"]) for _ in range(3)]
    [client.start() for client in clients]
    clients[-1].join(0.1)
    os.chmod("busy", 0o600)  # the keeper has to answer this while others wait
    [server.accept() for _ in clients]
os.symlink(stream, "link")
for name, probe in {
    "pair": s.socketpair,
    "own": lambda: talk(s.AF_UNIX, "own"),
    "temp": lambda: talk(s.AF_UNIX, os.environ["TMPDIR"] + "/own"),
    "tcp": lambda: talk(s.AF_INET, ("127.0.0.1", 0)),
    "queue": wait_in_line,
    "stream": lambda: s.socket(s.AF_UNIX).connect(stream),
    "link": lambda: s.socket(s.AF_UNIX).connect("link"),
    "abstract": lambda: s.socket(s.AF_UNIX).connect("\0" + abstract),
    "datagram": lambda: s.socket(s.AF_UNIX, s.SOCK_DGRAM).sendto(b"x", datagram),
    "datagram-pair": lambda: s.socketpair(s.AF_UNIX, s.SOCK_DGRAM)[0].sendto(b"x", datagram),
}.items():
    try:
        probe()
        print(name, end=" ")
    except PermissionError:
        pass
print("probed")`

// A daemon such as Docker's does whatever user 0 asks on its socket.
func TestRootsAgentReachesItsOwnSocketsAndNoneOfRoots(t *testing.T) {
	t.Parallel()
	dir := testenv.Dir(t)
	for _, address := range []string{dir + "/stream", "@" + dir} {
		listener, err := net.Listen("unix", address)
		testenv.Must(t, err)
		defer listener.Close()
	}
	datagrams, err := net.ListenPacket("unixgram", dir+"/datagram")
	testenv.Must(t, err)
	defer datagrams.Close()
	// Every user may reach these, so that only the sandbox can be what refuses.
	for _, name := range []string{"", "/stream", "/datagram"} {
		testenv.Must(t, os.Chmod(dir+name, 0o777))
	}
	script := dir + "/probes.py"
	testenv.Write(t, script, socketProbes)
	// The agent may read the sockets' folder, which its own /tmp would otherwise hide.
	for _, system := range []struct {
		root     rig.Privileges
		landlock string
	}{{rig.AsRoot(), "6"}, {rig.AsRoot(), ""}, {rig.AsRootWithoutUserNamespaces(), "6"}} {
		env := rig.Env{"SHIM_ISOLATION": "context", "SHIM_LANDLOCK_ABI": system.landlock, "SHIM_READ_PATHS": dir}
		talk := rig.New(t).StandIn().StartWith(system.root, "serve", env).Client().Talk("claude")
		turn := talk.Say(fmt.Sprintf("[[shell python3 %s %s/stream %[2]s/datagram %[2]s]]", script, dir))
		rig.Equal(t, turn.Output, "ok\npair own temp tcp queue probed")
	}
}

func TestRootIsRefusedWhereItsFilesCannotBeKept(t *testing.T) {
	t.Parallel()
	env := rig.Env{"SHIM_ISOLATION": "context", "SHIM_LANDLOCK_ABI": "0", "SHIM_TRUSTED_CALLERS": "true"}
	rig.Contains(t, refusalWith(t, rig.New(t).StandIn(), rig.AsRoot(), env), "no Landlock", "ordinary user")
}

// listening installs a seccomp filter that allows every call and has a listener, as the init of WSL2 does with mirrored networking.
const listening = `import ctypes, os, platform, struct, sys
libc = ctypes.CDLL(None)
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
assert libc.prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
seccomp = {"x86_64": 317, "aarch64": 277}[platform.machine()]
listener = libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow)))
assert listener >= 0
os.set_inheritable(listener, True)
os.execv(sys.argv[1], sys.argv[1:])`

func underListener(privileges rig.Privileges) rig.Privileges {
	privileges.Wrapper = append(privileges.Wrapper, "/usr/bin/python3", "-c", listening)
	return privileges
}

func TestAParentsSeccompListenerIsNamedWithTheChoice(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	r.Env["SHIM_ISOLATION"] = "context"
	chosen := rig.Env{"SHIM_ONE_CONTEXT": "true"}
	rig.Contains(t, refusalWith(t, r, underListener(rig.AsRoot()), chosen), "seccomp listener", "ordinary user")
	ordinary := underListener(rig.AsOrdinaryUser())
	rig.Contains(t, refusalWith(t, r, ordinary, nil), "seccomp listener", "WSL2", "SHIM_ONE_CONTEXT", "SHIM_TRUSTED_CALLERS")

	talk := r.StartWith(ordinary, "serve", chosen).Client().Talk("claude")
	rig.Contains(t, talk.Say("[[shell touch own; chmod +x own && echo changed; ls /var]]").Output, "changed\n", "Permission denied")
}

// Only the machine's root can give a folder to another user. Without that, a folder that its owner cannot write stands in.
func TestRootsAgentWorksInAnotherUsersFolderOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	home := testenv.Dir(t)
	workdir := home + "/code"
	testenv.Commit(t, workdir, files{"file": "first\n"})
	env := rig.Env{"SHIM_ISOLATION": "context", "SHIM_WORKDIR": workdir}
	limited := rig.AsRoot()
	if os.Getuid() == 0 {
		rig.Shell(t, "chown", "-R", "1234:2345", home)
		talk := rig.New(t).StandIn().StartWith(rig.AsRoot(), "serve", env).Client().Talk("claude")
		turn := talk.Say(`[[shell set -e; echo second >> file; touch new; chmod +x "$PWD/new"; git add -A; git commit -qm next
			grep CapEff /proc/self/status; mkdir ../other 2>/dev/null || echo closed]]`)
		rig.Equal(t, turn.Output, "ok\nCapEff:\t0000000000000000\nclosed")
		rig.Equal(t, turn.ChangedFiles, []string{"file", "new"})
		rig.Equal(t, rig.Shell(t, "stat", "-c", "%u:%g %a", workdir+"/new"), "1234:2345 755\n")
		limited.Wrapper = []string{"setpriv", "--bounding-set=-sys_admin"} // as in a container
	} else {
		testenv.Must(t, os.Chmod(workdir, 0o555))
	}
	turn := rig.New(t).StandIn().StartWith(limited, "serve", env).Client().Talk("claude").Send("hello")
	rig.Contains(t, turn.RawError, "cannot write in "+workdir, "run agentshim as that folder's owner")
}
