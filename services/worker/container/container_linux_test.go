package container

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// The tests in tools/e2e/pod_test.go run the servers, which need namespaces of their own.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAJobTakesTheSandboxFromWorkInTheBackgroundAndWaitsForAnotherJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e exclusive
		background, yield := context.WithCancel(t.Context())
		if !e.TryClaim("spare", yield) || e.TryClaim("another spare", yield) {
			t.Fatal("want only the first claim to succeed")
		}
		claimed := make(chan error, 2)
		go func() { claimed <- e.claim(t.Context(), "job") }()
		<-background.Done()
		e.Release("another spare")
		synctest.Wait()
		if len(claimed) > 0 {
			t.Fatal("the job did not wait for the work to end")
		}
		e.Release("spare")
		if e.TryClaim("spare", yield) {
			t.Fatal("work in the background got ahead of a waiting job")
		}
		testenv.Must(t, <-claimed)
		testenv.Must(t, e.claim(t.Context(), "job"))

		stopped, stop := context.WithCancel(t.Context())
		go func() { claimed <- e.claim(stopped, "next job") }()
		synctest.Wait()
		stop()
		if err := <-claimed; !errors.Is(err, context.Canceled) || !e.isHeldBy("job") {
			t.Errorf("the second job got %v", err)
		}
	})
}

func contents(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	testenv.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(filepath.Join(dir, name))
			found[name] = string(content)
		}
		return err
	}))
	return found
}

func TestParkingPutsTogetherWhatACrashHasLeftInTwoPlaces(t *testing.T) {
	folders := Folders{Data: testenv.Dir(t)}
	testenv.Must(t, folders.Create())
	s := newSandbox(newClient(Endpoint{Folders: folders}), nil)
	dir := filepath.Join(folders.Data, "workers", "one")
	testenv.Write(t, folders.Work()+"/locked/moved", "1")
	testenv.Must(t, os.Chmod(folders.Work()+"/locked", 0o555))
	testenv.Write(t, dir+"/work/not-moved", "2")
	testenv.Write(t, folders.Home()+"/.config", "3")
	testenv.Must(t, os.Chmod(folders.Home(), 0))
	testenv.Must(t, os.Remove(folders.History()))
	testenv.Must(t, os.Symlink(dir, s.residentLink()))

	testenv.Must(t, s.park())
	want := map[string]string{"work/locked/moved": "1", "work/not-moved": "2", "home/.config": "3"}
	if got := contents(t, dir); !maps.Equal(got, want) {
		t.Errorf("the directory has %v, want %v", got, want)
	}
	if info, err := os.Stat(dir + "/work/locked"); err != nil || info.Mode().Perm() != 0o555 {
		t.Errorf("the read-only folder is %v (%v)", info, err)
	}

	// Files that nobody is known to own go to nobody.
	testenv.Write(t, folders.Work()+"/unknown", "4")
	testenv.Must(t, s.park())
	if got := contents(t, folders.Data); len(got) != len(want) {
		t.Errorf("the data folder has %v", got)
	}
}

// handshake returns what each side makes of a peer with another idea of the shared folder.
func handshake(t *testing.T, serversDir, workersDir string) (serverErr, workerErr error) {
	address := Endpoint{Role: RoleSandbox, Socket: job.NewToken()}.address()
	listener, err := net.ListenUnix(address.Net, address)
	testenv.Must(t, err)
	defer listener.Close()
	worker, err := net.DialUnix(address.Net, nil, address)
	testenv.Must(t, err)
	server, err := listener.AcceptUnix()
	testenv.Must(t, err)
	served := make(chan error)
	go func() {
		err := shakeHands(server, serversDir, challenge, answer)
		_ = server.Close()
		served <- err
	}()
	workerErr = shakeHands(worker, workersDir, answer, challenge)
	_ = worker.Close()
	return <-served, workerErr
}

func TestOnlyPeersThatShareAFolderShakeHands(t *testing.T) {
	shared := t.TempDir()
	if serverErr, workerErr := handshake(t, shared, shared); serverErr != nil || workerErr != nil {
		t.Errorf("with one folder, the server gave %v and the worker %v", serverErr, workerErr)
	}
	if serverErr, workerErr := handshake(t, shared, t.TempDir()); serverErr == nil || workerErr == nil {
		t.Errorf("with two folders, the server gave %v and the worker %v", serverErr, workerErr)
	}
	if left := contents(t, shared); len(left) > 0 {
		t.Errorf("the handshakes have left %v", left)
	}
}

const semaphores = `       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime
 111          3   600          1     0 65532 65532 65532          0 1799038314
-222          4   600          1 65532 65532   999   999          0 1799038314
`

func TestObjectsGoByTheirCreator(t *testing.T) {
	if got := idsMadeBy(semaphores, 65532); !slices.Equal(got, []int{3}) {
		t.Errorf("got %v, want only 3", got)
	}
}

func FuzzIDsMadeBy(f *testing.F) {
	f.Add(semaphores)
	f.Fuzz(func(t *testing.T, table string) {
		if ids := idsMadeBy(table, 1); len(ids) > len(table)/2 {
			t.Errorf("%d IDs came from %d bytes", len(ids), len(table))
		}
	})
}

func TestACommandJoinsALaunchOnlyInTheContainerWhoseWorkspaceWasChecked(t *testing.T) {
	checked := &connection{} // It has no channel, so a call to empty the container would panic.
	s := &Sandbox{Client: &Client{current: checked}, workKnownOn: checked, isReadOnly: true}
	testenv.Must(t, s.JoinLaunch(true))
	if s.JoinLaunch(false) == nil {
		t.Error("a command that is to write has joined a read-only launch")
	}
	s.current = &connection{}
	if s.JoinLaunch(true) == nil {
		t.Error("a command has joined in a new container, whose workspace may be writable")
	}
}
