package transport

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"
)

// MaxSteps bounds how many payloads a receiver asks for at a time.
const MaxSteps = 128

const (
	maxPayload  = math.MaxInt32
	chunkSize   = 512 << 10
	wireVersion = 1
	maxDetail   = 16 << 10
)

// Every message starts with wireVersion and one of these. A later release may
// add kinds, and bytes behind a want: both are ignored.
const (
	kindWant byte = iota + 1
	kindChunk
	kindNotice
	kindHello // A new sender asks for the current want.
)

// Position names a payload within a feed.
type Position struct {
	Epoch int `json:"epoch"`
	Step  int `json:"step"`
}

// Compare orders positions as they are delivered.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, q.Epoch), cmp.Compare(p.Step, q.Step))
}

func (p Position) String() string { return fmt.Sprintf("step %d of epoch %d", p.Step, p.Epoch) }

// Verdict says how a payload stands with its sender.
type Verdict int

// The verdicts travel as these numbers.
const (
	// Pending means that the payload is still to come.
	Pending Verdict = iota
	// FailedHere means that another sender may succeed.
	FailedHere
	// Failed means that no sender can make the payload.
	Failed
	// Isolated means that the sender makes nothing else meanwhile. If it dies now, the payload is to blame.
	Isolated
)

// Notice is a sender's word on a payload that has not arrived.
type Notice struct {
	Position
	// Sender is its [SenderOptions.Name].
	Sender  string  `json:"sender"`
	Verdict Verdict `json:"verdict"`
	// Detail is for people. Only its first 16 KiB travel.
	Detail string `json:"detail"`
}

// want lists all that a receiver lacks. It replaces every want with a lower serial.
type want struct {
	serial int
	items  []wanted
}

type wanted struct {
	Position
	ahead    int // payloads that the receiver hands over before this one
	attempt  int // rises while the payload is overdue
	from, to int // the bytes that may be sent now
}

// chunk carries the size and checksum of its whole payload, so that chunks of
// senders that disagree are never joined.
type chunk struct {
	Position
	size, offset int
	sum          uint32
	data         []byte
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(payload []byte) uint32 { return crc32.Checksum(payload, castagnoli) }

func wantSubject(feed string) string { return "speechfeed.want." + feed }

func batchSubject(feed string, rank int) string {
	return "speechfeed.batch." + feed + "." + strconv.Itoa(rank)
}

// checkFeed keeps a feed's name from changing the meaning of a subject.
func checkFeed(feed string) error {
	ok := feed != ""
	for _, c := range feed {
		ok = ok && (c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c == '-' || c == '_')
	}
	if !ok {
		return fmt.Errorf("the feed name %q must be letters, digits, - and _", feed)
	}
	return nil
}

func appendInts(b []byte, values ...int) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, uint64(v))
	}
	return b
}

func readInts(b []byte, values ...*int) (rest []byte, ok bool) {
	for _, v := range values {
		u, n := binary.Uvarint(b)
		if n <= 0 || u > math.MaxInt {
			return nil, false
		}
		*v, b = int(u), b[n:]
	}
	return b, true
}

// split returns kind 0 for a message of another version.
func split(message []byte) (kind byte, body []byte) {
	if len(message) < 2 || message[0] != wireVersion {
		return 0, nil
	}
	return message[1], message[2:]
}

func (w want) encode() []byte {
	b := appendInts(append(make([]byte, 0, 16+16*len(w.items)), wireVersion, kindWant), w.serial, len(w.items))
	for _, it := range w.items {
		b = appendInts(b, it.Epoch, it.Step, it.ahead, it.attempt, it.from, it.to)
	}
	return b
}

func decodeWant(body []byte) (w want, ok bool) {
	var count int
	if body, ok = readInts(body, &w.serial, &count); !ok || count > MaxSteps {
		return want{}, false
	}
	w.items = make([]wanted, count)
	for i := range w.items {
		it := &w.items[i]
		if body, ok = readInts(body, &it.Epoch, &it.Step, &it.ahead, &it.attempt, &it.from, &it.to); !ok {
			return want{}, false
		}
	}
	return w, true
}

func (c chunk) appendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, wireVersion, kindChunk), c.sum)
	return append(appendInts(b, c.Epoch, c.Step, c.size, c.offset), c.data...)
}

func decodeChunk(body []byte) (c chunk, ok bool) {
	if len(body) < 4 {
		return chunk{}, false
	}
	c.sum = binary.LittleEndian.Uint32(body)
	c.data, ok = readInts(body[4:], &c.Epoch, &c.Step, &c.size, &c.offset)
	return c, ok && c.size <= maxPayload
}

func (n Notice) encode() []byte {
	n.Detail = n.Detail[:min(len(n.Detail), maxDetail)]
	body, _ := json.Marshal(n) // Strings and integers always marshal.
	return append([]byte{wireVersion, kindNotice}, body...)
}

func decodeNotice(body []byte) (n Notice, ok bool) {
	err := json.Unmarshal(body, &n)
	return n, err == nil
}
