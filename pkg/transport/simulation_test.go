package transport

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

var seeds = flag.Int("seeds", 300, "how many seeds the simulation tries")

const (
	simChunk = 16
	simTick  = 10 // moments
)

type packet struct {
	due     int
	to      int // a sender, or -1 for the receiver
	message []byte
}

// simulation joins a window and some outboxes by a network that drops, repeats,
// delays and damages messages, while senders crash and swap steps.
type simulation struct {
	rand    *rand.Rand
	now     int
	loss    float64
	delay   int
	network []packet
	window  window
	senders []outbox
	shift   int // step s belongs to sender (s+shift) mod len(senders)
	order   []Position
	truth   map[Position][]byte
	largest int
	made    int
	chunks  int
}

func newSimulation(seed uint64, loss float64) *simulation {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &simulation{rand: r, loss: loss, delay: 1, truth: map[Position][]byte{}}
	if loss > 0 {
		s.delay += r.IntN(4 * simTick)
	}
	s.window.limits = limits{credit: 1 + r.IntN(600), steps: 1 + r.IntN(12), inFlight: simChunk * (1 + r.IntN(16)), chunk: simChunk}
	s.senders = slices.Repeat([]outbox{{chunk: simChunk}}, 1+r.IntN(3))
	for epoch := range 3 {
		first := r.IntN(3)
		end := first + r.IntN(15)
		for step := first; step < end; step++ {
			payload := make([]byte, r.IntN([]int{3, 60, 60, 400}[r.IntN(4)]))
			for i := range payload {
				payload[i] = byte(r.Uint32())
			}
			pos := Position{epoch, step}
			s.order, s.truth[pos], s.largest = append(s.order, pos), payload, max(s.largest, len(payload))
		}
		s.window.extend(Position{epoch, first}, end)
	}
	return s
}

func (s *simulation) happens(chance float64) bool { return s.rand.Float64() < chance }

func (s *simulation) send(to int, message []byte) {
	for again := true; again; again = s.happens(s.loss) {
		if !s.happens(s.loss) {
			s.network = append(s.network, packet{s.now + 1 + s.rand.IntN(s.delay), to, message})
		}
	}
}

func (s *simulation) carry() {
	var later []packet
	for _, p := range s.network {
		_, body := split(p.message)
		switch {
		case p.due > s.now:
			later = append(later, p)
		case p.to >= 0:
			w, _ := decodeWant(body)
			s.senders[p.to].update(w)
		default:
			c, _ := decodeChunk(body)
			s.window.receive(c)
		}
	}
	s.network = later
}

func (s *simulation) work(i int) {
	o := &s.senders[i]
	switch {
	case s.happens(s.loss / 100):
		*o = outbox{chunk: simChunk}
	case s.happens(s.loss / 100):
		s.shift++
	case s.happens(s.loss / 10):
		o.trim()
	}
	if e := o.urgent(func(p Position) bool { return (p.Step+s.shift)%len(s.senders) == i }); e != nil {
		e.stage = making
		s.made++
		payload := slices.Clip(slices.Clone(s.truth[e.Position]))
		if s.happens(s.loss / 2) {
			o.bypass(e.Position)
			s.window.adopt(e.Position, payload)
		} else {
			o.finish(e.Position, payload, checksum(payload))
		}
	}
	for c, ok := o.next(); ok; c, ok = o.next() {
		s.chunks++
		message := c.appendTo(nil)
		if len(c.data) > 0 && s.happens(s.loss/50) {
			message[len(message)-1]++
		}
		s.send(-1, message)
	}
}

func (s *simulation) checkBounds() error {
	held, granted := 0, 0
	for _, sl := range s.window.slots {
		held += len(sl.payload)
		if sl.wanted() {
			granted += max(0, sl.granted-sl.prefix*simChunk)
		}
	}
	w := s.window.limits
	if held > 2*w.credit+s.largest || granted > w.inFlight+max(simChunk, w.inFlight/8) || len(s.window.slots) > w.steps {
		return fmt.Errorf("%d bytes held, %d granted and %d slots, with limits %+v", held, granted, len(s.window.slots), w)
	}
	return nil
}

func (s *simulation) run() error {
	appetite := 0.05 + s.rand.Float64()
	for next := 0; next < len(s.order); s.now++ {
		if s.now > 500_000 {
			return fmt.Errorf("stuck at %v", s.order[next])
		}
		s.carry()
		if s.now%simTick == 0 {
			s.window.tick()
		}
		if s.window.changed {
			message := s.window.want().encode()
			for i := range s.senders {
				s.send(i, message)
			}
		}
		for i := range s.senders {
			s.work(i)
		}
		if err := s.checkBounds(); err != nil {
			return err
		}
		if !s.happens(appetite) {
			continue
		}
		if got := s.window.pop(); got != nil {
			if got.pos != s.order[next] || !bytes.Equal(got.payload, s.truth[got.pos]) {
				return fmt.Errorf("got %v = %x, want %v = %x", got.pos, got.payload, s.order[next], s.truth[s.order[next]])
			}
			next++
		}
	}
	if len(s.window.slots) > 0 || s.window.tick() {
		return fmt.Errorf("the window still asks after the last step")
	}
	return nil
}

func TestEveryStepArrivesOnceAndInOrder(t *testing.T) {
	for seed := range uint64(*seeds) {
		if err := newSimulation(seed, float64(seed%7)/20).run(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestWithoutFaultsNothingIsMadeOrSentTwice(t *testing.T) {
	for seed := range uint64(100) {
		s := newSimulation(seed, 0)
		s.window.credit = 1 << 20
		if err := s.run(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		chunks := 0
		for _, payload := range s.truth {
			chunks += max(1, (len(payload)+simChunk-1)/simChunk)
		}
		if s.made != len(s.order) || s.chunks != chunks {
			t.Fatalf("seed %d: made %d of %d payloads and sent %d of %d chunks", seed, s.made, len(s.order), s.chunks, chunks)
		}
	}
}
