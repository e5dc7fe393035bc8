package socket

import (
	"context"
	"net"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/consumer/sharedmem"
)

// maxUnread is how many lent batches may wait in the socket. Their frames are tiny, so
// without this limit the socket's buffer would no longer hold the server to the client's pace.
const maxUnread = 2

// A lender gives a client its batches as blocks of the memory that it has shared.
// One goroutine lends, and another calls release. A nil lender lends nothing.
type lender struct {
	region *sharedmem.Region
	// lent counts the blocks that lend has returned, and read those whose frames the client has read.
	lent int64
	read atomic.Int64
	// released wakes awaitReader.
	released wake.Signal
}

func newLender(region *sharedmem.Region) *lender {
	return &lender{region: region, released: wake.New()}
}

// awaitReader waits until the client has read enough for another batch to be sent.
func (l *lender) awaitReader(ctx context.Context) error {
	for l != nil && l.lent-l.read.Load() >= maxUnread {
		select {
		case <-l.released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// lend hands a payload's memory to the client. It returns nil if the payload is not in the region.
func (l *lender) lend(payload []byte) *block {
	if l == nil {
		return nil
	}
	offset, ok := l.region.Lend(payload)
	if !ok {
		return nil
	}
	l.lent++
	return &block{Offset: offset, Size: len(payload)}
}

// release takes in the client's message of that name.
func (l *lender) release(read int, offsets []int) {
	for _, offset := range offsets {
		l.region.Reclaim(offset)
	}
	l.read.Store(int64(read))
	l.released.Notify()
}

// A descriptorReader reads a connection, and keeps a file descriptor that comes with its first byte.
// The system closes any that come later.
type descriptorReader struct {
	conn    net.Conn
	started bool
	// passed is nil if no descriptor came. Whoever takes it must close it.
	passed *os.File
}

func (r *descriptorReader) Read(p []byte) (int, error) {
	conn, ok := r.conn.(*net.UnixConn)
	if r.started || !ok {
		return r.conn.Read(p)
	}
	r.started = true
	control := make([]byte, syscall.CmsgSpace(4))
	n, controlBytes, _, _, err := conn.ReadMsgUnix(p, control)
	if err != nil {
		return 0, err
	}
	// A control message that is not of descriptors gives none, which is all that its error says.
	messages, _ := syscall.ParseSocketControlMessage(control[:controlBytes])
	for _, m := range messages {
		descriptors, _ := syscall.ParseUnixRights(&m)
		for _, descriptor := range descriptors {
			if r.passed == nil {
				r.passed = os.NewFile(uintptr(descriptor), "shared memory")
			} else {
				syscall.Close(descriptor)
			}
		}
	}
	return n, nil
}
