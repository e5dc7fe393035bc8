package runner

import (
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"
)

const (
	// keptOutput is how much of the end of a child's output is kept, which is enough for a traceback.
	keptOutput = 4 << 10
	// pipeSize is the most that a pipe holds, so one read of that size empties it.
	pipeSize = 64 << 10
)

// An output takes in what a child prints, so that the child never waits for a reader. It stops when its pipe is closed.
type output struct {
	pipe *os.File
	raw  syscall.RawConn

	mu           sync.Mutex
	tail, buffer []byte
}

// newOutput also returns the end that the child writes to.
func newOutput() (*output, *os.File, error) {
	pipe, childsEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	o := &output{pipe: pipe, buffer: make([]byte, pipeSize)}
	if o.raw, err = pipe.SyscallConn(); err != nil {
		return o, childsEnd, err
	}
	go func() {
		_ = o.raw.Read(func(fd uintptr) (ended bool) { // It fails when the pipe is closed.
			for {
				if n, err := o.read(fd); n <= 0 {
					return !errors.Is(err, syscall.EAGAIN)
				}
			}
		})
	}()
	return o, childsEnd, nil
}

// read does not wait.
func (o *output) read(fd uintptr) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n, err := syscall.Read(int(fd), o.buffer)
	o.tail = append(o.tail, o.buffer[:max(n, 0)]...)
	o.tail = o.tail[max(0, len(o.tail)-keptOutput):]
	return n, err
}

// take returns the end of what has been printed since the last call, with all that the child wrote before its last reply.
func (o *output) take() string {
	_ = o.raw.Control(func(fd uintptr) { _, _ = o.read(fd) }) // An error means that there is no more.
	o.mu.Lock()
	defer o.mu.Unlock()
	printed := strings.TrimSpace(strings.ToValidUTF8(string(o.tail), "?"))
	o.tail = nil
	return printed
}
