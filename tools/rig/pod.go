package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// Pod is a worker with its two other containers, arranged as in the chart. Bubblewrap gives those their namespaces and mounts.
type Pod struct {
	*Service
	// Sandbox and Tools are not restarted when they end, unless the test does that.
	Sandbox, Tools *testenv.Server
	// Cgroup is a folder that the sandbox sees as its control group. No test may make a real one, so a test writes the files.
	Cgroup string
}

// Pod starts a worker whose agents run in a sandbox container, as the user 65532.
func (r *Rig) Pod(agent string, more ...Env) *Pod {
	r.T.Helper()
	data := testenv.Dir(r.T)
	shared := Env{"SHIM_DATA_DIR": data, "SHIM_SANDBOX_SOCKET": "agentshim-" + job.NewToken()}
	env := r.Env.With(more...).With(shared)
	if output, err := r.Command(shared, "sandbox", "init").CombinedOutput(); err != nil {
		r.T.Fatalf("sandbox init: %v: %s", err, output)
	}
	p := &Pod{Cgroup: testenv.Dir(r.T)}
	passwd := filepath.Join(testenv.Dir(r.T), "passwd")
	testenv.Write(r.T, passwd, "agent:x:65532:65532::"+data+"/sandbox/home:/bin/bash\n")

	base := slices.Concat(imageMounts(r.T, env), []string{"--ro-bind", passwd, "/etc/passwd"}, mounts("--ro-bind", data+"/sandbox"))
	start := func(own []string, command ...string) *testenv.Server {
		isolation := strings.Fields("--unshare-user --uid 65532 --gid 65532 --cap-drop ALL --unshare-pid --as-pid-1 --unshare-ipc " +
			"--new-session --die-with-parent --proc /proc --dev /dev --tmpfs /dev/shm --remount-ro /dev --tmpfs /tmp")
		args := slices.Concat(isolation, base, own, []string{"--remount-ro", "/", Binary(r.T)}, command)
		return testenv.Start(r.T, testenv.Server{Path: testenv.Program(r.T, "bwrap"), Args: args, Env: shared.List()})
	}
	// The chart also mounts the third as /tmp. Here that would hide the tests' own folders, so /tmp is a tmpfs that nobody empties.
	writable := mounts("--bind", data+"/sandbox/work", data+"/sandbox/home", data+"/sandbox/tmp")
	p.Sandbox = start(append(writable, "--ro-bind", p.Cgroup, "/sys/fs/cgroup"), "sandbox")
	p.Tools = start(mounts("--bind", data+"/tools"), "sandbox", "tools")
	p.Service = r.OrdinaryWorker(agent, env)
	return p
}

// imageMounts stand in for the image: the system's programs and those of the tests, and no other file of the machine's.
func imageMounts(t testenv.T, env Env) []string {
	node, err := exec.LookPath("node")
	testenv.Must(t, err)
	paths := slices.Concat(
		[]string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", Binary(t), testenv.Root(".cache"), filepath.Dir(filepath.Dir(node))},
		strings.Split(env["PATH"], ":"),
		strings.Split(env["SHIM_READ_PATHS"], ","),
	)
	for _, path := range slices.Clone(paths) {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			paths = append(paths, target)
		}
	}
	slices.Sort(paths)
	var tops []string
	for _, path := range paths {
		isCovered := slices.ContainsFunc(tops, func(top string) bool { return strings.HasPrefix(path+"/", top+"/") })
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) && path != "/" && !isCovered {
			tops = append(tops, path)
		}
	}
	return mounts("--ro-bind", tops...)
}

func mounts(option string, paths ...string) []string {
	var args []string
	for _, path := range paths {
		args = append(args, option, path, path)
	}
	return args
}

// RestartSandbox waits for the sandbox container to end, and starts it again as the kubelet would.
func (p *Pod) RestartSandbox() {
	p.rig.T.Helper()
	testenv.Eventually(p.rig.T, 30*time.Second, "the sandbox container has ended", p.Sandbox.Exited)
	p.Sandbox.Start()
}
