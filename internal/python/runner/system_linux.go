package runner

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// childAttributes give a child a group of its own, and have the kernel kill it when this process ends, even in the middle of a call.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// exchangeQuickly writes as much of a request as its pipe takes at once and, if that is all, waits a moment for the start of the reply.
//
// It does not tell Go's scheduler. Most calls are so short that handing the processor to another thread and back would
// cost as much again, and the core is the child's meanwhile anyway. The runtime's signal to preempt ends the wait.
func (c *child) exchangeQuickly(request []byte) (unsent, reply []byte) {
	unsent = request[transfer(unix.SYS_WRITE, c.requests, request):]
	if len(unsent) > 0 {
		return unsent, nil
	}
	withDescriptor(c.replies, func(fd uintptr) {
		readable, limit := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.NsecToTimespec(int64(5*time.Millisecond))
		_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&readable)), 1, uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
	})
	reply = make([]byte, 64)
	return nil, reply[:transfer(unix.SYS_READ, c.replies, reply)]
}

// transfer reads or writes what a pipe allows without waiting, and returns how much that was.
func transfer(call uintptr, pipe *os.File, data []byte) (count int) {
	withDescriptor(pipe, func(fd uintptr) {
		if n, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data))); errno == 0 {
			count = int(n)
		}
	})
	return count
}

// withDescriptor does nothing for a closed file. The write or the read that follows reports that.
func withDescriptor(file *os.File, use func(fd uintptr)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(use)
	}
}

// currentCore returns the one that this thread runs on, or -1.
func currentCore() int {
	core := int32(-1)
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	return int(core)
}

// bindToCore holds a process's main thread to one. A failure only costs speed.
func bindToCore(pid, core int) {
	if core >= 0 {
		var cores unix.CPUSet
		cores.Set(core)
		_ = unix.SchedSetaffinity(pid, &cores)
	}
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
