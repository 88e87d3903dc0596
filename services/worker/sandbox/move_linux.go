package sandbox

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Landlock 1 refuses to rename or link a file into another folder, and git, for one, does not fall back on copying.
// There the supervisor does it, between folders that the caller may write. It leaves every other case to the kernel,
// where Landlock still applies.

// moveCall describes a system call that gives a file a new name. Its numbers are positions of arguments.
type moveCall struct {
	oldDir  int
	oldPath int
	newDir  int
	newPath int
	flags   int
	isLink  bool
}

// moveCalls returns the calls by their numbers.
func moveCalls() map[uint32]moveCall {
	calls := oldMoveCalls()
	calls[unix.SYS_RENAMEAT] = moveCall{oldDir: 0, oldPath: 1, newDir: 2, newPath: 3, flags: absent}
	calls[unix.SYS_RENAMEAT2] = moveCall{oldDir: 0, oldPath: 1, newDir: 2, newPath: 3, flags: 4}
	calls[unix.SYS_LINKAT] = moveCall{oldDir: 0, oldPath: 1, newDir: 2, newPath: 3, flags: 4, isLink: true}
	return calls
}

// move is a copy of one such call's arguments.
type move struct {
	oldBase, oldPath string
	newBase, newPath string
	flags            uint32
	isLink           bool
}

// mover answers the calls in moveCalls.
type mover struct {
	writable area
	// unheard holds, by thread, a move that was made although a signal had interrupted its caller. The caller then
	// repeats the call, which must not fail for having succeeded. Only kernels with a later Landlock can hold the signal back.
	unheard map[uint32]move
}

func (m mover) answer(calls listener, n *notification, call moveCall) {
	from, err := openCaller(n)
	if err != nil {
		calls.letContinue(n)
		return
	}
	defer from.close()
	request := call.read(n, from)
	isRepeated := m.unheard[n.pid] == request
	delete(m.unheard, n.pid)
	if !isRepeated {
		var isHandled bool
		if isHandled, err = m.carryOut(from, request); !isHandled {
			calls.letContinue(n)
			return
		}
	}
	if isHeard := calls.finish(n, err); !isHeard && err == nil {
		m.unheard[n.pid] = request
	}
}

func (c moveCall) read(n *notification, from caller) move {
	request := move{
		oldBase: from.base(n, c.oldDir),
		oldPath: from.readPath(n.arguments[c.oldPath]),
		newBase: from.base(n, c.newDir),
		newPath: from.readPath(n.arguments[c.newPath]),
		isLink:  c.isLink,
	}
	if c.flags != absent {
		request.flags = uint32(n.arguments[c.flags])
	}
	return request
}

// carryOut makes a move from one writable folder to another, and does nothing about any other.
func (m mover) carryOut(from caller, request move) (isHandled bool, err error) {
	oldParent, oldName := splitLast(request.oldPath)
	newParent, newName := splitLast(request.newPath)
	if request.oldBase == request.newBase && oldParent == newParent {
		return false, nil
	}
	newDir, err := m.writable.open(from, request.newBase, newParent, unix.O_DIRECTORY)
	if err != nil {
		return false, nil
	}
	defer unix.Close(newDir)
	if request.isLink {
		return m.link(from, request, newDir, newName)
	}
	oldDir, err := m.writable.open(from, request.oldBase, oldParent, unix.O_DIRECTORY)
	if err != nil {
		return false, nil
	}
	defer unix.Close(oldDir)
	return true, unix.Renameat2(oldDir, oldName, newDir, newName, uint(request.flags))
}

// link checks the file itself, and not its folder, since the caller may ask to follow a symbolic link.
func (m mover) link(from caller, request move, newDir int, newName string) (isHandled bool, err error) {
	if request.oldPath == "" {
		return false, nil
	}
	flags := unix.O_NOFOLLOW
	if request.flags&unix.AT_SYMLINK_FOLLOW != 0 {
		flags = 0
	}
	file, err := m.writable.open(from, request.oldBase, request.oldPath, flags)
	if err != nil {
		return false, nil
	}
	defer unix.Close(file)
	return true, unix.Linkat(unix.AT_FDCWD, ownDescriptor(file), newDir, newName, unix.AT_SYMLINK_FOLLOW)
}

// splitLast splits a path before its last name, which keeps any slashes after it. The name never starts with a slash.
func splitLast(path string) (parent, name string) {
	parent, name = filepath.Split(strings.TrimRight(path, "/"))
	if name == "" {
		return parent, ""
	}
	return parent, path[len(parent):]
}
