package cursor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/pkg/plan"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// planAhead is how many steps before an epoch's end the next is asked for.
	planAhead = 256
	// A restarted trainer may arrive just before its predecessor's socket is seen to
	// close or, on another host, before a dead consumer's records have left etcd.
	localGrace  = time.Second
	remoteGrace = 7 * time.Second
)

// ErrClash ends a feed whose rank another process has.
var ErrClash = errors.New("two processes clash")

// BadRows counts distinct damaged utterances.
type BadRows struct {
	Count int `json:"count"`
	// Keys names some or all of them, so that they do not count again when they come again.
	Keys []string `json:"keys"`
}

// Start says where a cursor begins.
type Start struct {
	// Feed has the rank, the checkpoint, the owner, the loader, Worst and the loader's fingerprint.
	Feed message.Feed
	// Epochs ends it after so many. Zero runs on for ever.
	Epochs int
	RunID  string
	// BadRows are those that the loader has met in the first epoch, before the checkpoint.
	BadRows BadRows
}

// A Cursor is one feed's position, what it knows of its epochs, and its count of bad rows.
type Cursor struct {
	// OnChange is called when Epoch, Pop or Take may have more than before. The owner sets it.
	OnChange func()

	group *Group
	start Start
	// feed is its description. Its Epoch, with step, is the next to hand over. While that epoch is known, checkpoint resumes there.
	feed       message.Feed
	step       int
	checkpoint plan.Checkpoint
	// epochs are the known ones from the cursor's on, without a gap.
	epochs []message.EpochInfo
	// failure ends the feed once the known epochs are delivered, and err has ended it.
	failure message.Failure
	err     error

	window *transport.Window
	// fetching means that Pop has been called. From then on, the window knows of every known epoch.
	fetching bool
	// isWaiting means that the latest Pop found nothing, and isQueued that the cursor is in its group's changed.
	isWaiting, isQueued bool
	// waited is the time since a Pop last found something.
	waited time.Duration
	// recounts has the latest for each step in the window that seems to have failed on all workers.
	recounts map[transport.Position]recount

	// describedIn is the serial of the first report with the present description, or 0. isSettled means that the leader has answered that.
	describedIn int
	isSettled   bool
	// answer is the leader's latest, and rivalSince when one first named a rival.
	answer     message.Answer
	rivalSince time.Time
	// badKeys holds the cursor's epoch to max_errors, as far as this rank alone can.
	badKeys *overview.BadRowCount
}

// Add opens a cursor. It wants nothing of the workers before its first Pop.
func (g *Group) Add(start Start, limits transport.Limits, memory transport.Memory) *Cursor {
	c := &Cursor{OnChange: func() {}, group: g, start: start, feed: start.Feed, window: transport.NewWindow(limits, memory)}
	c.recounts = map[transport.Position]recount{}
	c.feed.Number, c.feed.Epoch, c.feed.Unknown = g.opened, c.feed.From.Epoch, c.feed.From.Epoch
	c.feed.Loader = cmp.Or(c.feed.Loader, c.ID())
	g.cursors, g.opened = append(g.cursors, c), g.opened+1
	c.noteNews()
	return c
}

// Close removes the cursor from its group, and frees what it has fetched. It may be called once.
func (c *Cursor) Close(reason error) {
	i, _ := c.group.find(c.feed.Number)
	c.group.cursors = slices.Delete(c.group.cursors, i, i+1)
	c.group.noteNews()
	c.Fail(reason)
}

// Fail ends the cursor. Its first reason counts.
func (c *Cursor) Fail(reason error) {
	if c.err == nil {
		c.err = reason
		c.window.Close()
		c.update()
		c.OnChange()
	}
}

// ID returns the feed's name within its pool.
func (c *Cursor) ID() string { return message.FeedID(c.group.ID, c.feed.Number) }

// Number returns the feed's number within its group.
func (c *Cursor) Number() int { return c.feed.Number }

// Position returns the next step to hand over.
func (c *Cursor) Position() transport.Position {
	return transport.Position{Epoch: c.feed.Epoch, Step: c.step}
}

// Alter lets the owner bring the window a message or change its limits.
func (c *Cursor) Alter(change func(*transport.Window)) {
	change(c.window)
	c.update()
}

// update must follow each change to the window.
func (c *Cursor) update() {
	if c.fetching && c.window.WantChanged() {
		c.queueWant()
	}
	if c.isWaiting && c.window.CanPop() {
		c.OnChange()
	}
}

func (c *Cursor) queueWant() {
	if !c.isQueued {
		c.group.changed, c.isQueued = append(c.group.changed, c), true
		c.group.OnDue()
	}
}

func (c *Cursor) covers(epoch int) bool {
	return c.start.Epochs == 0 || epoch-c.feed.From.Epoch < c.start.Epochs
}

// lacksEpoch reports whether the cursor nears an epoch that is not known.
func (c *Cursor) lacksEpoch() bool {
	if c.failure.Reason != "" || !c.covers(c.feed.Unknown) {
		return false
	}
	return len(c.epochs) == 0 || len(c.epochs) == 1 && c.epochs[0].Steps-c.step <= planAhead
}

// uncounted reports whether the leader has yet to add this rank's bad rows to the others'.
func (c *Cursor) uncounted() bool {
	bad, counted := c.feed.Bad, c.answer.Counted
	return c.group.Record.Layout.WorldSize > 1 && len(c.epochs) > 0 && bad.Count > 0 && (counted.Epoch != bad.Epoch || counted.Count < bad.Count)
}

func (c *Cursor) needsAnswer() bool {
	return c.err == nil && (!c.isSettled || c.lacksEpoch() || c.uncounted())
}

// noteNews must follow each change to the description.
func (c *Cursor) noteNews() {
	c.describedIn, c.isSettled = 0, false
	c.group.noteNews()
}

func (c *Cursor) describe(serial int) message.Feed {
	c.describedIn, c.feed.End = cmp.Or(c.describedIn, serial), c.feed.Unknown
	if c.lacksEpoch() {
		c.feed.End++
	}
	return c.feed
}

// describedSize is about the most bytes that the description takes in a report.
func (c *Cursor) describedSize() int {
	return 512 + 6*(len(c.feed.Owner)+len(c.feed.Loader)+len(c.feed.Bad.Last)) + 40*len(c.feed.From.Segments)
}

func (c *Cursor) takeAnswer(now time.Time, a message.Answer) {
	if a.Ask {
		c.noteNews()
		return
	}
	if c.err != nil || a.Serial < c.answer.Serial {
		return
	}
	defer c.OnChange()
	c.answer, c.isSettled = a, c.isSettled || c.describedIn > 0 && a.Serial >= c.describedIn
	if a.Epoch != nil && a.Epoch.Start.Epoch == c.feed.Unknown {
		info := *a.Epoch
		info.Fingerprint = a.Fingerprint
		if err := c.addEpoch(info); err != nil {
			a.Failure = message.Failure{Epoch: info.Start.Epoch, Reason: err.Error()}
		}
	}
	switch {
	case a.Rival.Host != "":
		c.rivalSince = cmp.Or(c.rivalSince, now)
		if waited := now.Sub(c.rivalSince); waited > remoteGrace || waited > localGrace && a.Rival.Host == c.group.Record.Host {
			c.Fail(fmt.Errorf("%w over rank %d of run %q: %s has it, and %s asks for it too: "+
				"give each process its own rank, or each training its own run id", ErrClash, c.feed.Rank, c.start.RunID, a.Rival.Owner, c.feed.Owner))
		}
	case a.Failure.Reason == "":
	case a.Failure.Epoch < c.feed.Unknown:
		c.Fail(errors.New(a.Failure.Reason))
	default:
		c.failure = a.Failure // The epochs before it are still delivered.
	}
}

// addEpoch takes in the first unknown epoch.
func (c *Cursor) addEpoch(info message.EpochInfo) error {
	if info.Steps == 0 {
		return fmt.Errorf("epoch %d has no steps for %d ranks: see what `speechfeed plan` leaves out", c.feed.Unknown, c.group.Record.Layout.WorldSize)
	}
	if err := cmp.Or(message.SameData(c.feed.Digest, info.Summary.Digest), c.feed.Fingerprint.Admit(info.Fingerprint)); err != nil {
		return err
	}
	c.feed.Fingerprint, c.feed.Digest = cmp.Or(c.feed.Fingerprint, info.Fingerprint), info.Summary.Digest
	c.epochs, c.feed.Unknown = append(c.epochs, info), c.feed.Unknown+1
	if c.fetching {
		c.fetch(info)
	}
	if len(c.epochs) == 1 {
		c.enterEpoch()
	}
	c.noteNews()
	return nil
}

func (c *Cursor) fetch(e message.EpochInfo) {
	c.window.Extend(transport.Span{Position: transport.Position{Epoch: e.Start.Epoch, Step: e.First}, Count: e.Steps - e.First})
	c.update()
}

// enterEpoch moves the cursor to the first step of epochs[0], and begins its count of bad rows with those that were carried over.
func (c *Cursor) enterEpoch() {
	e, carried := c.epochs[0], c.start.BadRows
	unnamed := max(0, carried.Count-len(carried.Keys))
	e.Summary.ErrorsLeft -= unnamed
	c.step, c.checkpoint, c.start.BadRows = e.First, e.Start, BadRows{}
	c.feed.Bad, c.badKeys = message.BadRows{Epoch: c.feed.Epoch, Count: unnamed}, e.Summary.CountBadRows()
	for _, key := range carried.Keys {
		// The leader fails a count that is already too high.
		first, _ := c.badKeys.Add(batch.BadRow{Key: key})
		if first {
			c.feed.Bad.Count, c.feed.Bad.Last = c.feed.Bad.Count+1, fmt.Sprintf("%.256q", key)
		}
	}
	if e.First >= e.Steps {
		c.leaveEpoch()
	}
}

// leaveEpoch moves the cursor to the next epoch, which need not be known yet.
func (c *Cursor) leaveEpoch() {
	c.feed.Epoch, c.step, c.epochs = c.feed.Epoch+1, 0, c.epochs[1:]
	c.noteNews()
	if len(c.epochs) > 0 {
		c.enterEpoch()
	}
}

// Epoch returns the cursor's epoch if that is known. Behind the last, the error is io.EOF.
func (c *Cursor) Epoch() (info message.EpochInfo, known bool, err error) {
	switch {
	case c.err != nil:
	case !c.covers(c.feed.Epoch):
		return info, false, io.EOF
	case len(c.epochs) > 0:
		return c.epochs[0], true, nil
	case c.failure.Reason != "":
		c.Fail(errors.New(c.failure.Reason))
	}
	return info, false, c.err
}

// Pop returns the payload at the cursor, if it is here. Its epoch must be known. CountBadRows and Take must follow.
func (c *Cursor) Pop() (payload []byte, ok bool, err error) {
	if !c.fetching && c.err == nil {
		c.fetching = true
		for _, e := range c.epochs {
			c.fetch(e)
		}
	}
	payload, ok, err = c.window.Pop()
	c.isWaiting = !ok
	if ok {
		c.waited = 0
		delete(c.recounts, c.Position())
	}
	if err != nil {
		c.Fail(err)
	}
	c.update()
	return payload, ok, c.err
}

// CountBadRows counts those of the batch at the cursor. The leader adds the other ranks'.
func (c *Cursor) CountBadRows(bad []batch.BadRow) {
	for _, row := range bad {
		first, err := c.badKeys.Add(row)
		if err != nil {
			c.Fail(fmt.Errorf("rank %d, epoch %d: %w", c.feed.Rank, c.feed.Epoch, err))
		}
		if first {
			c.feed.Bad.Count, c.feed.Bad.Last = c.feed.Bad.Count+1, fmt.Sprintf("%.256q: %.1024s", row.Key, row.Reason)
			c.noteNews()
		}
	}
}

// Take counts the batch at the cursor as handed over, and returns the checkpoint behind it. It holds an epoch's
// last batch back until its bad rows are counted, so that a run past max_errors cannot finish by luck.
func (c *Cursor) Take() (after plan.Checkpoint, ok bool, err error) {
	if c.err != nil {
		return after, false, c.err
	}
	e := c.epochs[0]
	if c.step+1 == e.Steps {
		if c.uncounted() {
			return after, false, nil
		}
		c.leaveEpoch()
		return e.Start.NextEpoch(), true, nil
	}
	c.step, c.checkpoint = c.step+1, c.checkpoint.Advance(c.group.Record.Layout)
	if e.Steps-c.step == planAhead {
		c.noteNews()
	}
	return c.checkpoint, true, nil
}
