//go:build deploy

// Package deploy_test runs what the chart and Compose describe, as far as that can be done without
// a container engine. `make test-deploy` starts it in namespaces of its own.
package deploy_test

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// hostAddress is the test's own address on the containers' network.
const hostAddress = "10.77.0.1"

func TestMain(m *testing.M) {
	if os.Getpid() != 1 {
		log.Fatal("these tests set up a network, so they need namespaces of their own: run `make test-deploy`")
	}
	setUp := "mount -t tmpfs tmpfs /run && ip link set lo up && " +
		"ip link add br0 type bridge && ip address add " + hostAddress + "/24 dev br0 && ip link set br0 up"
	if output, err := exec.Command("sh", "-c", setUp).CombinedOutput(); err != nil {
		log.Fatalf("%v: %s", err, output)
	}
	m.Run()
}

// container is a process with an address and a read-only root of its own, in which this machine's
// programs stand in for the image's.
type container struct {
	// names are its host names.
	names []string
	// image is a target of our Dockerfile, or another project's image.
	image         string
	command, args []string
	env           rig.Env
	// mounts maps each mounted path in the container to a folder on this machine.
	mounts  map[string]mount
	address string
}

type mount struct {
	dir      string
	readOnly bool
}

var addresses atomic.Int32

// network gives the containers their addresses, and returns the hosts file that names them.
func network(t *testing.T, all []*container) string {
	hosts := "127.0.0.1 localhost\n" + hostAddress + " model\n"
	for _, c := range all {
		number := addresses.Add(1) + 1
		c.address = fmt.Sprint("10.77.0.", number)
		rig.Shell(t, "sh", "-ec", fmt.Sprintf(`ip netns add %[1]s; ip link add veth%[2]d master br0 up type veth peer name eth0 netns %[1]s
			ip -n %[1]s address add %[1]s/24 dev eth0; ip -n %[1]s link set eth0 up; ip -n %[1]s link set lo up`, c.address, number))
		hosts += c.address + " " + strings.Join(c.names, " ") + "\n"
	}
	file := filepath.Join(testenv.Dir(t), "hosts")
	testenv.Write(t, file, hosts)
	return file
}

// imageDefaults follows a target of the Dockerfile down from its base.
func imageDefaults(t *testing.T, target string) (entrypoint, cmd []string, env rig.Env) {
	dockerfile, err := os.ReadFile(testenv.Root("Dockerfile"))
	testenv.Must(t, err)
	stagePattern := regexp.MustCompile(`(?s)\nFROM (\S+) AS ` + regexp.QuoteMeta(target) + `\n(.*?)(\nFROM |$)`)
	stage := stagePattern.FindStringSubmatch(string(dockerfile))
	if stage == nil {
		return nil, nil, rig.Env{}
	}
	entrypoint, cmd, env = imageDefaults(t, stage[1])
	for line := range strings.Lines(stage[2]) {
		switch word, rest, _ := strings.Cut(line, " "); word {
		case "ENTRYPOINT":
			testenv.Must(t, json.Unmarshal([]byte(rest), &entrypoint))
		case "CMD":
			testenv.Must(t, json.Unmarshal([]byte(rest), &cmd))
		case "ENV":
			for _, pair := range strings.Fields(rest) {
				name, value, _ := strings.Cut(pair, "=")
				env[name] = value
			}
		}
	}
	return entrypoint, cmd, env
}

// imagePasswd returns a file with the user that the Dockerfile adds.
func imagePasswd(t *testing.T) string {
	dockerfile, err := os.ReadFile(testenv.Root("Dockerfile"))
	testenv.Must(t, err)
	entry := regexp.MustCompile(`echo '(.*?)' >>/etc/passwd`).FindSubmatch(dockerfile)[1]
	file := filepath.Join(testenv.Dir(t), "passwd")
	testenv.Write(t, file, string(entry)+"\n")
	return file
}

// commandFor returns a command that runs in the container. With no arguments, it is the container's own command.
func (c *container) commandFor(t *testing.T, hosts string, command ...string) *exec.Cmd {
	entrypoint, cmd, env := imageDefaults(t, c.image)
	if strings.HasPrefix(c.image, "jaegertracing/jaeger:") {
		entrypoint = []string{"jaeger"}
		env["JAEGER_LISTEN_HOST"] = "0.0.0.0" // as its image has it
	}
	hasInit := len(entrypoint) > 0 && path.Base(entrypoint[0]) == "tini"
	if hasInit {
		entrypoint = entrypoint[2:] // bubblewrap is the init here
	} else if len(entrypoint) > 0 {
		entrypoint[0] = path.Base(entrypoint[0])
	}
	if c.command != nil {
		entrypoint = c.command
		cmd = nil
	}
	if c.args != nil {
		cmd = c.args
	}
	if command == nil {
		command = slices.Concat(entrypoint, cmd)
	}
	node, err := exec.LookPath("node")
	testenv.Must(t, err)
	args := []string{
		"netns", "exec", c.address, testenv.Program(t, "bwrap"),
		"--unshare-ipc", // the sandbox removes its user's System V objects, and must not see this machine's
		"--unshare-user", "--unshare-pid", "--uid", "65532", "--gid", "65532", "--cap-drop", "ALL", "--die-with-parent",
		"--proc", "/proc", "--dev", "/dev", "--ro-bind", hosts, "/etc/hosts", "--ro-bind", imagePasswd(t), "/etc/passwd", "--chdir", "/",
	}
	if hasInit && c.command != nil {
		args = append(args, "--as-pid-1") // the command has replaced the image's init
	}
	readOnlyDirs := []string{
		"/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/alternatives",
		testenv.Root("bin"), testenv.Root(".cache"), filepath.Dir(node),
	}
	for _, dir := range readOnlyDirs {
		args = append(args, "--ro-bind-try", dir, dir)
	}
	for _, at := range slices.Sorted(maps.Keys(c.mounts)) { // outer ones first
		flag := "--bind"
		if c.mounts[at].readOnly {
			flag = "--ro-bind"
		}
		args = append(args, flag, c.mounts[at].dir, at)
	}
	run := exec.Command("ip", slices.Concat(args, []string{"--remount-ro", "/", "--"}, command)...)
	searchPath := []string{
		testenv.Root("bin"), rig.CLIDir(t), testenv.Root(".cache", "bin"), testenv.Root(".cache", "deploy", "bin"),
		filepath.Dir(node), "/usr/bin", "/bin",
	}
	run.Env = env.With(c.env, rig.Env{"PATH": strings.Join(searchPath, ":")}).List()
	return run
}

func (c *container) start(t *testing.T, hosts string) {
	cmd := c.commandFor(t, hosts)
	testenv.Start(t, testenv.Server{Path: cmd.Path, Args: cmd.Args[1:], Env: cmd.Env})
}

func talkTo(t *testing.T, gateway *container, token string) *rig.Conversation {
	header := http.Header{"Authorization": {"Bearer " + token}, "Host": {"gateway"}}
	return rig.Dial(t, "http://"+gateway.address+":9910/mcp", header).Talk("claude")
}

// converse takes two turns, and returns the second.
func converse(t *testing.T, talk *rig.Conversation) rig.Turn {
	rig.Contains(t, talk.Say("[[note deployed]] [[shell echo kept > file; id -u; touch /file]]").Output, "65532", "Read-only")
	return talk.Recalls("deployed")
}

// wantOneTrace checks that a real Jaeger has one trace for the turn, with one root and with spans from both services.
func wantOneTrace(t *testing.T, jaeger *container, turn rig.Turn) {
	var found struct {
		Data []struct {
			Spans     []struct{ References []any }
			Processes map[string]struct{ ServiceName string }
		}
	}
	testenv.Eventually(t, 30*time.Second, "Jaeger has both services' spans", func() bool {
		body := rig.Get("http://" + jaeger.address + ":16686/api/traces/" + turn.TraceID)
		hasBothSpans := strings.Contains(body, "tools/call send_message") && strings.Contains(body, "process claude")
		return hasBothSpans && json.Unmarshal([]byte(body), &found) == nil
	})
	roots := slices.DeleteFunc(found.Data[0].Spans, func(span struct{ References []any }) bool { return len(span.References) > 0 })
	rig.Equal(t, []int{len(found.Data), len(roots)}, []int{1, 1})
	rig.Contains(t, fmt.Sprint(found.Data[0].Processes), "agentshim-gateway", "agentshim-worker")
}
