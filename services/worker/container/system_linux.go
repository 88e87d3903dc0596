package container

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/process/fdpass"
)

// checkContainer fails if this process could not keep one conversation from the next, or from the worker's files.
func checkContainer(endpoint Endpoint) error {
	folders := endpoint.Folders
	switch {
	case os.Getpid() != 1:
		return errors.New("this must be its container's first process: start it with no init program, and without shareProcessNamespace")
	case !isReadOnlyMount("/"):
		return errors.New("the container's root file system is writable, so a conversation could leave files for the next: " +
			"set securityContext.readOnlyRootFilesystem to true")
	case !isReadOnlyMount(folders.shared()):
		return fmt.Errorf("%s is missing or writable: mount that folder of the worker's data volume read-only", folders.shared())
	case !canWrite(endpoint.writable()):
		return fmt.Errorf("%s cannot be written: mount that folder of the worker's data volume, and run as the worker's user",
			endpoint.writable())
	}
	return nil
}

func killOthers() (gone bool) { return process.KillNamespace() }

func isReadOnlyMount(path string) bool {
	var mount unix.Statfs_t
	return unix.Statfs(path, &mount) == nil && mount.Flags&unix.ST_RDONLY != 0
}

// canWrite goes by the mount alone, since an agent can change a folder's mode.
func canWrite(dir string) bool {
	_, err := os.Stat(dir)
	return err == nil && !isReadOnlyMount(dir)
}

// inheritedSettings describes this process's resource limits, and its threads' priorities. Any process of the same user can
// lower those, and none can raise them again. It also undoes any change of the threads' processors.
func inheritedSettings() string {
	var settings []string
	for resource := range unix.RLIMIT_RTTIME + 1 {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit) // What a kernel lacks cannot change.
		settings = append(settings, fmt.Sprint("limit", resource, limit))
	}
	var allProcessors unix.CPUSet
	allProcessors.Fill()
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.SchedSetaffinity(id, &allProcessors)
		if attributes, err := unix.SchedGetAttr(id, 0); err == nil {
			settings = append(settings, fmt.Sprint("priority", attributes.Policy, attributes.Nice))
		}
	}
	slices.Sort(settings)
	return strings.Join(slices.Compact(settings), "\n")
}

// removeLeftovers deletes what outlives a process, and lies in none of the worker's folders. It leaves other users' objects
// alone, since a pod's containers share some of these places.
func removeLeftovers() error {
	_ = os.Truncate("/dev/termination-log", 0) // Only Kubernetes has this file, which any user may write.
	return errors.Join(
		removeOwnFiles("/dev/shm"),
		removeOwnFiles("/dev/mqueue"),
		removeOwnIPC("shm", unix.SYS_SHMCTL, unix.IPC_RMID),
		removeOwnIPC("msg", unix.SYS_MSGCTL, unix.IPC_RMID),
		removeOwnIPC("sem", unix.SYS_SEMCTL, 0, unix.IPC_RMID),
	)
}

func removeOwnFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		var info unix.Stat_t
		if unix.Lstat(path, &info) == nil && int(info.Uid) == os.Geteuid() {
			err = errors.Join(err, disk.RemoveAll(path))
		}
	}
	return err
}

// removeOwnIPC deletes the System V objects of one kind that this user has made. call takes an object's ID and then the arguments.
func removeOwnIPC(kind string, call uintptr, arguments ...uintptr) error {
	table, _ := os.ReadFile("/proc/sysvipc/" + kind) // A kernel may have no such objects.
	arguments = append(arguments, 0)
	for _, id := range idsMadeBy(string(table), os.Geteuid()) {
		_, _, errno := unix.Syscall(call, uintptr(id), arguments[0], arguments[1])
		if errno != 0 && errno != unix.EINVAL && errno != unix.EIDRM {
			return fmt.Errorf("remove a System V %s object: %w", kind, errno)
		}
	}
	return nil
}

// idsMadeBy reads a table of /proc/sysvipc. It goes by the creator, since the creator can give an object another owner.
func idsMadeBy(table string, user int) []int {
	header, rows, _ := strings.Cut(table, "\n")
	const idColumn = 1
	creatorColumn := slices.Index(strings.Fields(header), "cuid")
	var ids []int
	for row := range strings.Lines(rows) {
		fields := strings.Fields(row)
		if creatorColumn <= idColumn || len(fields) <= creatorColumn || fields[creatorColumn] != strconv.Itoa(user) {
			continue
		}
		if id, err := strconv.Atoi(fields[idColumn]); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// removeAttributes deletes the extended attributes that an owner can set, which include access control lists.
func removeAttributes(path string) error {
	const maxListBytes = 64 << 10
	list := make([]byte, maxListBytes)
	size, err := unix.Listxattr(path, list)
	if err != nil {
		return nil // The file system has none.
	}
	for name := range strings.SplitSeq(string(list[:size]), "\x00") {
		if strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.posix_acl_") {
			err = errors.Join(err, unix.Removexattr(path, name))
		}
	}
	return err
}

// openChannel passes the server one end of a new socket, with copies of the files. It returns the other end.
func openChannel(server *net.UnixConn, files []*os.File) (io.ReadWriteCloser, error) {
	local, remote, err := fdpass.SocketPair()
	if err != nil {
		return nil, err
	}
	defer remote.Close()
	descriptors := []int{int(remote.Fd())}
	for _, file := range files {
		descriptors = append(descriptors, int(file.Fd()))
	}
	if _, _, err := server.WriteMsgUnix([]byte{0}, unix.UnixRights(descriptors...), nil); err != nil {
		return nil, errors.Join(err, local.Close())
	}
	return local, nil
}

// receiveFiles is the server's side of openChannel. It returns at least one file, or an error.
func receiveFiles(worker *net.UnixConn) ([]*os.File, error) {
	const descriptorBytes = 4
	control := make([]byte, unix.CmsgSpace(descriptorBytes*maxChannelFiles))
	_, size, _, _, err := worker.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return nil, errors.Join(err, io.EOF)
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) == 0 {
		return nil, errors.Join(err, io.EOF)
	}
	var files []*os.File
	for _, descriptor := range descriptors {
		files = append(files, os.NewFile(uintptr(descriptor), "passed"))
	}
	return files, nil
}
