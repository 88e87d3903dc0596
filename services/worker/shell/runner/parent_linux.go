package runner

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// killSignal asks the parent to kill the server. A service manager's SIGTERM is not that, since the worker decides when a turn ends.
const killSignal = syscall.SIGUSR1

// runParent starts the server in its namespaces, and waits for it. The worker cannot do that itself: it hides its memory from
// its children, and so may not give one a user namespace.
func runParent() error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	kill := make(chan os.Signal, 1)
	signal.Notify(kill, killSignal)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // The commands inherit this, and are of use without it too.
	control := os.NewFile(controlFD, "control")
	files := os.NewFile(filesFD, "files")
	server, err := os.StartProcess(self, []string{serverName}, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr, control, files},
		Sys:   sandbox.CommandNamespaces(),
	})
	if err != nil {
		return json.NewEncoder(control).Encode(report{Error: fmt.Sprint("no user namespace can be made: ", err)})
	}
	_ = control.Close()
	_ = files.Close()
	go func() {
		<-kill
		_ = server.Kill() // It may have exited.
	}()
	_, err = server.Wait()
	return err
}
