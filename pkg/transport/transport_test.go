package transport

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
)

const smallChunk = 16

func everything(Position) bool { return true }

// A pair is a window and an outbox on a link that loses nothing.
type pair struct {
	*Window
	outbox   *Outbox
	payloads [][]byte
	// made counts the payloads that the sender has made.
	made int
}

func newPair(limits Limits, sizes ...int) *pair {
	p := &pair{Window: NewWindow(limits, recycle.Heap{}), outbox: NewOutbox(limits.ChunkSize)}
	for i, size := range sizes {
		p.payloads = append(p.payloads, bytes.Repeat([]byte{byte(i)}, size))
	}
	p.Extend(Span{Count: len(sizes)})
	return p
}

// settle exchanges messages until none is left.
func (p *pair) settle() {
	for p.WantChanged() {
		for want := range Wants(p.NextWant(0, 0).AppendTo(nil)) {
			p.outbox.Update(want, everything)
		}
		for pos := range p.outbox.Unmade() {
			p.outbox.Begin(pos)
			p.outbox.Deliver(pos, slices.Clone(p.payloads[pos.Step]), Checksum(p.payloads[pos.Step]))
			p.made++
		}
		for p.outbox.CanSend() {
			p.Handle(p.outbox.NextChunk(true))
		}
	}
}

func TestPayloadsOfAnySizeArriveWithinTheBoundsAndAreMadeOnce(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := Limits{Credit: 1 + random.IntN(200), Slots: 1 + random.IntN(12), InFlight: smallChunk * (1 + random.IntN(8)), ChunkSize: smallChunk}
		sizes := make([]int, 30)
		for i := range sizes {
			sizes[i] = []int{0, 1, smallChunk, smallChunk + 1, random.IntN(60), random.IntN(900)}[random.IntN(6)]
		}
		p, last := newPair(limits, sizes...), 0
		for step := range sizes {
			p.settle()
			held := last
			for _, s := range p.slots {
				held += len(s.payload)
			}
			if held > 2*limits.Credit+slices.Max(sizes) || len(p.slots) > limits.Slots {
				t.Fatalf("seed %d: %d bytes in %d slots, with %+v", seed, held, len(p.slots), limits)
			}
			payload, ok, err := p.Pop()
			if !ok {
				p.settle()
				payload, ok, err = p.Pop()
			}
			if !ok || err != nil || !bytes.Equal(payload, p.payloads[step]) {
				t.Fatalf("seed %d: step %d has %d bytes, %v, %v", seed, step, len(payload), ok, err)
			}
			last = len(payload)
		}
		p.settle()
		if p.made != len(sizes) || p.outbox.Held() > 0 || !p.IsIdle() {
			t.Fatalf("seed %d: %d payloads were made, and %d bytes are left", seed, p.made, p.outbox.Held())
		}
	}
}

func TestAFailureWaitsItsTurnAndStays(t *testing.T) {
	p := newPair(Limits{1024, 8, 1024, smallChunk}, 4, 4, 4)
	p.Handle(Notice{Position: Position{Step: 1}, Verdict: Failed, Detail: "bad bytes"}.Encode())
	p.settle()
	if payload, _, err := p.Pop(); len(payload) != 4 {
		t.Fatalf("step 0 = %q, %v", payload, err)
	}
	for range 2 {
		if _, _, err := p.Pop(); err == nil || err.Error() != "bad bytes" {
			t.Fatalf("step 1 gave the error %v", err)
		}
	}
}

func TestRetriesGrowRare(t *testing.T) {
	w := NewWindow(Limits{1024, 8, 1024, smallChunk}, recycle.Heap{})
	w.Extend(Span{Count: 1})
	var ticks []int
	for tick := range 40 {
		if w.WantChanged() {
			w.NextWant(0, 0)
			ticks = append(ticks, tick)
		}
		w.Tick(0)
	}
	if want := []int{0, 2, 6, 14, 24, 34}; !slices.Equal(ticks, want) {
		t.Errorf("wants left at the ticks %v, not %v", ticks, want)
	}
}

func TestAChunkIsSentAgainOnlyWhenItIsLost(t *testing.T) {
	p := newPair(Limits{1024, 8, 1024, smallChunk}, 4)
	p.outbox.Update(p.NextWant(0, 0), everything)
	p.outbox.Begin(Position{})
	p.outbox.Deliver(Position{}, []byte("lost"), Checksum([]byte("lost")))
	p.outbox.NextChunk(true)
	for range 100 {
		p.Tick(0)
		p.outbox.Update(p.NextWant(0, 0), everything)
	}
	if p.outbox.CanSend() {
		t.Error("a chunk that may only be slow is sent again")
	}
	p.Handle(p.outbox.Explain(Position{}, "w", "").Encode())
	p.settle()
	if payload, _, _ := p.Pop(); string(payload) != "lost" {
		t.Errorf("after the notice came %q", payload)
	}
}

func TestWhatIsMadeOutlastsItsLane(t *testing.T) {
	p := newPair(Limits{1024, 8, 1024, smallChunk}, 4)
	p.outbox.Update(p.NextWant(0, 0), everything)
	p.outbox.Begin(Position{})
	p.outbox.Update(p.outbox.Want(), func(Position) bool { return false })
	p.outbox.Deliver(Position{}, []byte("kept"), Checksum([]byte("kept")))
	p.Handle(p.outbox.NextChunk(true))
	if payload, _, _ := p.Pop(); string(payload) != "kept" {
		t.Errorf("got %q", payload)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(chunk{size: 20, index: 1, data: []byte("tail")}.appendTo(nil))
	f.Add(Want{requests: []request{{from: 1, to: 4}}}.AppendTo(nil))
	f.Add(Notice{Verdict: Failed}.Encode())
	f.Fuzz(func(t *testing.T, message []byte) {
		w := NewWindow(Limits{64, 4, 64, smallChunk}, recycle.Heap{})
		w.Extend(Span{Count: 4})
		if c, ok := decodeChunk(message[min(1, len(message)):]); !ok || c.size < 1<<20 {
			w.Handle(message)
			if payload, ok, err := w.Pop(); ok && err == nil && Checksum(payload) != c.sum {
				t.Errorf("a payload with a wrong checksum was handed over")
			}
		}
		for want := range Wants(message) {
			o := NewOutbox(smallChunk)
			o.Update(want, everything)
			for pos := range o.Unmade() {
				o.Begin(pos)
				o.Deliver(pos, make([]byte, 40), 0)
			}
			if sent := o.NextChunk(true); sent != nil {
				if c, _ := decodeChunk(sent[1:]); c.index*smallChunk+len(c.data) > 40 {
					t.Errorf("a chunk reaches past its payload")
				}
			}
		}
	})
}
