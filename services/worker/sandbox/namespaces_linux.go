package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A process with Rules.Own starts in a user, a mount and an IPC namespace of its own. It may mount there until Enter
// takes its capabilities. Landlock then refuses every change of mounts, and the kernel locks them in any nested namespace.

const (
	// rootsAgentID is the number that root has in such a namespace, since programs such as PostgreSQL refuse user 0.
	// To the kernel it is still root, so all the rules for root apply.
	rootsAgentID = 65532

	sharedMemoryOptions = "mode=1777,size=512m,nr_inodes=16k"
	// The machine has 4096 terminals by default, for all its users.
	terminalOptions = "newinstance,ptmxmode=0666,mode=0600,max=128"

	tmpInTemp  = ".tmp"
	passwdFile = "/etc/passwd"
)

// AddNamespaces makes a process that is going to call Enter start in the namespaces that the rules need.
func AddNamespaces(attributes *syscall.SysProcAttr, rules Rules) {
	if rules.Own == nil {
		return
	}
	user := os.Geteuid()
	if user == 0 {
		user = rootsAgentID
	}
	attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWIPC
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Geteuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP}
}

// mountOwn gives the process its own common folders and passwd entry. It returns an open file for each of
// those folders, which is closed on exec.
func mountOwn(rules Rules) ([]int, error) {
	covered, err := saveCovered(rules)
	if err != nil {
		return nil, err
	}
	if err := mountCommon(rules.Own.Temp); err != nil {
		return nil, err
	}
	var folders []int
	for _, path := range CommonFolders() {
		folder, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		folders = append(folders, folder)
	}
	if err := mountPasswd(rules.Own.Home); err != nil {
		return nil, err
	}
	return folders, covered.putBack()
}

func mountCommon(temp string) error {
	// Temp itself appears in /tmp as a rule. If the two were one folder, `rm -r $TMPDIR/*` would fail on that mount.
	path := filepath.Join(temp, tmpInTemp)
	_ = os.Mkdir(path, 0o700) // an earlier process may have made it
	tmp, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(tmp)
	return errors.Join(
		mount(ownDescriptor(tmp), tmpFolder, "", unix.MS_BIND, ""),
		mount("tmpfs", sharedMemoryFolder, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, sharedMemoryOptions),
		mount("devpts", terminalsFolder, "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, terminalOptions),
		// In some containers this is a mount, which would go on making the container's terminals.
		mount(terminalsFolder+"/ptmx", "/dev/ptmx", "", unix.MS_BIND, ""),
	)
}

// mountPasswd covers /etc/passwd with a copy that gives this user that home. Java and ssh look there, and not at HOME.
func mountPasswd(home string) error {
	system, err := os.ReadFile(passwdFile)
	if err != nil {
		return err
	}
	shell := "/bin/bash"
	if unix.Access(shell, unix.X_OK) != nil {
		shell = "/bin/sh"
	}
	// The file needs a name only until it is mounted.
	draft := filepath.Join(sharedMemoryFolder, "passwd")
	defer os.Remove(draft)
	if err := os.WriteFile(draft, []byte(withAgent(string(system), os.Geteuid(), os.Getegid(), home, shell)), 0o600); err != nil {
		return err
	}
	if err := os.Chmod(draft, 0o644); err != nil { // whatever the umask
		return err
	}
	return mount(draft, passwdFile, "", unix.MS_BIND, "")
}

// withAgent returns a passwd file in which the agent's entry replaces any with its name or number.
func withAgent(passwd string, user, group int, home, shell string) string {
	others := slices.DeleteFunc(slices.Collect(strings.Lines(passwd)), func(line string) bool {
		fields := strings.Split(line, ":")
		return len(fields) > 2 && (fields[0] == UserName || fields[2] == strconv.Itoa(user))
	})
	return fmt.Sprintf("%s:x:%d:%d::%s:%s\n", UserName, user, group, home, shell) + strings.Join(others, "")
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return &os.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}
