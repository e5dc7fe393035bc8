package runner

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes give a child a group of its own, and have the kernel kill it when this process ends, even in the middle of a call.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// newMemoryFile returns one that needs no room in any file system.
func newMemoryFile() (*os.File, error) {
	const name = "speechfeed-python"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
