package testenv

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// OtherHost is an address in the network that InOwnNetwork makes. It stands for another machine, and is reserved for examples.
const OtherHost = "198.51.100.7"

const networkStage = "AGENTSHIM_TEST_NETWORK"

// InOwnNetwork runs a top-level test again, as an ordinary user in a network namespace that has no way out. It reports true in that
// run, and false in the first, which is then done. That user sees the files of the one who runs the tests as their own.
func InOwnNetwork(t *testing.T) bool {
	switch os.Getenv(networkStage) {
	case "ready":
		return true
	case "new":
		Must(t, startNetwork())
		unshare, err := exec.LookPath("unshare")
		Must(t, errors.Join(err, os.Setenv(networkStage, "ready")))
		// Nobody really has this id. Codex names a folder in /tmp after it, and refuses one that another user owns.
		Must(t, syscall.Exec(unshare, append([]string{unshare, "--map-user=54321", "--map-group=54321"}, os.Args...), os.Environ()))
	}
	t.Parallel()
	binary, err := os.Executable()
	Must(t, err)
	again := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--net", binary, "-test.run=^"+t.Name()+"$", "-test.parallel=3")
	again.Env = append(os.Environ(), networkStage+"=new")
	if output, err := again.CombinedOutput(); err != nil {
		t.Fatalf("in its own network, the test failed (%v):\n%s", err, output)
	}
	return false
}

func startNetwork() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, loopbackErr := unix.NewIfreq("lo")
	alias, aliasErr := unix.NewIfreq("lo:1")
	if err := errors.Join(loopbackErr, aliasErr); err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return errors.Join(
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback),
		alias.SetInet4Addr(netip.MustParseAddr(OtherHost).AsSlice()),
		unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias),
	)
}
