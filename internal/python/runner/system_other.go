//go:build !linux

package runner

import (
	"os"
	"syscall"
)

// childAttributes give a child a group of its own. It ends when it finds its pipe closed.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// exchangeQuickly leaves all to the write and the read that follow.
func (*child) exchangeQuickly(request []byte) (unsent, reply []byte) { return request, nil }

// currentCore is unknown, and no process can be bound to one.
func currentCore() int { return -1 }

func bindToCore(int, int) {}

// newMemoryFile returns one without a name, which no crash can leave behind.
func newMemoryFile() (*os.File, error) {
	file, err := os.CreateTemp("", "speechfeed-python-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
