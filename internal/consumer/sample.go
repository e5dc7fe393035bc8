package consumer

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// Took notes that the trainer has got a batch, and how long it waited for it.
// Any goroutine may call it.
func (f *Feed) Took(epoch, step int, waited time.Duration) {
	f.pace.took(time.Now(), transport.Position{Epoch: epoch, Step: step}, waited)
}

// SetPaused says whether the trainer does not yet want its first batch, which is no wait.
func (f *Feed) SetPaused(paused bool) { f.pace.setPaused(time.Now(), paused) }

// Sample describes the open feeds, and sums up all that there ever were.
func (c *Consumer) Sample() status.Consumer {
	c.mu.Lock()
	s, feeds := status.Consumer{Pace: c.endedFeeds}, []*Feed{}
	for _, f := range c.feeds {
		if f != nil {
			sample := f.pace.sample(time.Now())
			s.Add(sample.Pace)
			s.Feeds, feeds = append(s.Feeds, sample), append(feeds, f)
		}
	}
	c.mu.Unlock()
	for i, f := range feeds {
		r, record, sample := f.request, f.group.logic.Record, &s.Feeds[i]
		sample.ID, sample.Training = f.cursor.ID(), fmt.Sprint(record.RunKey())
		sample.Job, sample.Run, sample.Owner = status.Clip(r.Name), status.Clip(r.RunID), status.Clip(r.Owner)
		sample.Rank, sample.WorldSize, sample.WaitReason = r.Rank, record.Layout.WorldSize, f.WaitReason()
		sample.WaitReason.Text = status.Clip(sample.WaitReason.Text)
	}
	return s
}

func (c *Consumer) samples() []status.Sample {
	host, _ := os.Hostname() // It only helps a reader to find the machine.
	round := status.Troubles("the consumer on "+host, c.opts.Etcd.Trouble(), c.opts.Bus.Trouble())
	for _, f := range c.Sample().Feeds {
		round = append(round, status.Sample{Feed: &f})
	}
	return round
}

// Status watches the whole pool for window. Without NATS it sees only this consumer's feeds.
func (c *Consumer) Status(ctx context.Context, window time.Duration) (status.Report, error) {
	over := time.After(window)
	before, _ := c.survey(ctx)
	select {
	case <-over:
	case <-ctx.Done():
	}
	after, isWholePool := c.survey(ctx)
	report := status.Diagnose(before, after)
	if !isWholePool {
		report.Warnings = []string{cmp.Or(c.opts.Bus.Trouble(), "NATS does not answer") + ", so only this consumer's feeds are shown"}
	}
	return report, ctx.Err()
}

// survey returns the samples of the whole pool, or else those of this consumer's feeds.
func (c *Consumer) survey(ctx context.Context) (round []status.Sample, isWholePool bool) {
	round, err := c.opts.Bus.Survey(ctx)
	if err != nil || len(round) == 0 && c.opts.Bus.Trouble() != "" {
		return c.samples(), false
	}
	return round, true
}
