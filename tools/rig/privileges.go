package rig

import (
	"os"
	"slices"
	"syscall"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Privileges are those that an operator starts a service with.
type Privileges struct {
	Name string
	// IsRoot says that the service is user 0, if only in a user namespace.
	IsRoot bool
	// User is nil for the user who runs the tests.
	User *syscall.Credential
	// Wrapper is a command that gains the privileges, and then executes the service.
	Wrapper []string
}

const ordinaryID = 65532

// ordinaryUser returns nil if the tests already run as an ordinary user.
func ordinaryUser() *syscall.Credential {
	if os.Getuid() != 0 {
		return nil
	}
	return &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}
}

// AsOrdinaryUser describes a user with no privileges.
func AsOrdinaryUser() Privileges { return Privileges{Name: "ordinary", User: ordinaryUser()} }

// AsRoot describes the machine's root if the tests run as root, and otherwise root in a user namespace.
func AsRoot() Privileges {
	root := Privileges{Name: "root", IsRoot: true}
	if os.Getuid() != 0 {
		root.Wrapper = AsNamespaceRoot().Wrapper
	}
	return root
}

// AsNamespaceRoot describes root as in a rootless container, with mounts of its own.
func AsNamespaceRoot() Privileges {
	return Privileges{
		Name:    "namespace-root",
		IsRoot:  true,
		User:    ordinaryUser(),
		Wrapper: []string{"unshare", "--map-root-user", "--mount"},
	}
}

// WithAmbientCapabilities describes an ordinary user whose children inherit capabilities.
func WithAmbientCapabilities() Privileges {
	const capabilities = "+sys_admin,+sys_ptrace,+dac_override,+fowner"
	if os.Getuid() != 0 {
		return Privileges{Name: "ambient", Wrapper: []string{"unshare", "--map-current-user", "--keep-caps"}}
	}
	return Privileges{Name: "ambient", Wrapper: []string{
		"setpriv", "--reuid=65532", "--regid=65532", "--clear-groups", "--inh-caps=" + capabilities, "--ambient-caps=" + capabilities,
	}}
}

// forbidNamespaces is a command for root in a user namespace. It leaves room there for the one namespace
// in which becomeOrdinary runs the service, and changes nothing outside.
const (
	forbidNamespaces = "echo 1 >/proc/sys/user/max_user_namespaces"
	becomeOrdinary   = `exec unshare --map-user=65532 --map-group=65532 "$@"`
)

func inNamespace(name, script string) Privileges {
	p := AsNamespaceRoot()
	return Privileges{Name: name, User: p.User, Wrapper: append(p.Wrapper, "--ipc", "bash", "-ec", script, "bash")}
}

// WithoutUserNamespaces describes an ordinary user who can make no user namespace, as in a pod.
func WithoutUserNamespaces() Privileges {
	return inNamespace("no-namespaces", forbidNamespaces+"; "+becomeOrdinary)
}

// AsRootWithoutUserNamespaces describes root in a container that allows no user namespace.
func AsRootWithoutUserNamespaces() Privileges {
	root := inNamespace("root-no-namespaces", `echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"`)
	root.IsRoot = true
	return root
}

// AsInCompose describes the user of a worker's image in a container, which has an empty /tmp, /dev/shm and /dev/pts, and
// allows no user namespace. The service finds what the tests have put in /tmp, such as its HOME and its data, in /srv.
func AsInCompose() Privileges {
	const script = `mount --rbind /tmp /srv; mount -t tmpfs tmpfs /tmp; mount -t tmpfs tmpfs /dev/shm
		mount -t devpts -o newinstance,ptmxmode=0666 devpts /dev/pts
		moved() { /bin/sed -E 's#(^|[:,])/tmp/#\1/srv/#g' <<<"$1"; }
		for name in HOME PATH ${!SHIM_@}; do export $name="$(moved "${!name}")"; done; set -- "$(moved "$1")" "${@:2}"
		echo agent:x:65532:65532::/data/sandbox/home:/bin/bash >/tmp/passwd; mount --bind /tmp/passwd /etc/passwd; rm /tmp/passwd`
	return inNamespace("compose", script+"; "+forbidNamespaces+"; "+becomeOrdinary)
}

// Give makes the service's user the owner of the paths.
func (p Privileges) Give(t testenv.T, paths ...string) {
	t.Helper()
	if os.Getuid() != 0 || p.IsRoot && p.User == nil {
		return
	}
	for _, path := range paths {
		testenv.Must(t, os.Chown(path, ordinaryID, ordinaryID))
	}
}

// Server describes a command that runs with the privileges.
func (p Privileges) Server(env Env, command ...string) testenv.Server {
	command = slices.Concat(p.Wrapper, command)
	return testenv.Server{User: p.User, Path: command[0], Args: command[1:], Env: env.List()}
}

// StartWith starts `agentshim serve` or `agentshim worker` with the privileges, on a disk of its own.
func (r *Rig) StartWith(p Privileges, command string, more ...Env) *Service {
	r.T.Helper()
	address := testenv.FreeAddress()
	env := r.Env.With(more...).With(Env{"SHIM_LISTEN": address, "SHIM_DATA_DIR": testenv.DirOutsideTmp(r.T)})
	p.Give(r.T, env["HOME"], env["SHIM_DATA_DIR"])
	server := p.Server(env, Binary(r.T), command)
	server.Address = address
	s := &Service{Server: testenv.Start(r.T, server), rig: r, URL: "http://" + address, DataDir: env["SHIM_DATA_DIR"]}
	s.WaitReady()
	return s
}
