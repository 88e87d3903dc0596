package embedded

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheHeadroomIsATwentiethOfASmallDisk(t *testing.T) {
	const mb = 1 << 20
	for disk, want := range map[space]bool{
		{total: 100 * mb, free: 5 * mb}:        false,
		{total: 100 * mb, free: 5*mb + 1}:      true,
		{total: 100_000 * mb, free: 64 * mb}:   false,
		{total: 100_000 * mb, free: 64*mb + 1}: true,
	} {
		if got := disk.hasRoom(); got != want {
			t.Errorf("%+v has room = %v, want %v", disk, got, want)
		}
	}
}

func TestAServerHoldsAReserveAndRefusesClientsWhileItIsStopped(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	server, err := Start(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	if info, err := os.Stat(filepath.Join(dir, "reserve")); err != nil || info.Size() != reserveBytes || !server.IsUp() {
		t.Errorf("the reserve is %v, %v, and IsUp = %v", info, err, server.IsUp())
	}
	server.Stop()
	if _, err := server.InProcessConn(); err == nil || server.IsUp() {
		t.Error("a stopped server is up, or accepts a client")
	}
}

func TestOneServerAtATimeHasAFolder(t *testing.T) {
	dir := t.TempDir()
	first, err := Start(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Start(dir); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second server gave %v, want a refusal", err)
	}
	first.Close()
	second, err := Start(dir)
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
}
