package sandbox

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A read-only mount does not keep a process from writing to a device, so a View has a /dev with only the harmless ones.

// copyDevices returns detached mounts by their paths. It leaves out a device that the machine lacks.
func copyDevices() map[string]int {
	devices := map[string]int{}
	for _, path := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		if tree, err := copyMounts(path, unix.MOUNT_ATTR_RDONLY); err == nil {
			devices[path] = tree
		}
	}
	return devices
}

// mountDev leaves /dev itself writable.
func mountDev(devices map[string]int) error {
	if err := mount("tmpfs", "/dev", "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	errs := []error{
		os.Mkdir(sharedMemoryFolder, 0o755),
		mount("tmpfs", sharedMemoryFolder, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"),
		os.Mkdir(terminalsFolder, 0o755),
		mount("devpts", terminalsFolder, "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, terminalOptions),
		os.Symlink("pts/ptmx", "/dev/ptmx"),
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
	}
	for path, tree := range devices {
		errs = append(errs, attach(tree, path), unix.Close(tree))
	}
	return errors.Join(errs...)
}

// mountProc shows only the sandbox's processes. Root could change the kernel's settings there even without capabilities.
func mountProc() error {
	if err := mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "asound"} {
		tree, err := copyMounts("/proc/"+name, unix.MOUNT_ATTR_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if err := moveMount(tree, "/proc/"+name); err != nil {
			return err
		}
	}
	return nil
}
