package speechfeed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/daemon/terminal"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

const (
	reconnectPause = 100 * time.Millisecond
	// maxNamedBadRows keeps a request within the protocol's limit. The rest are only counted.
	maxNamedBadRows = 1000
)

var errClosed = errors.New("the loader is closed")

// Loader gives one rank its batches. Use it in one goroutine at a time, and end a wait through its context.
// An error leaves the position as it was, so the next call tries the same batch again.
type Loader struct {
	connect    func(context.Context, socket.Request) (*socket.Client, error)
	stopServer func()
	timeout    time.Duration
	log        *slog.Logger

	// request opens a feed at the loader's position: its From lies behind the last batch that was handed over.
	request socket.Request
	// badKeys are the distinct damaged utterances of that epoch so far. A new feed must count them too.
	badKeys []string
	// client is nil after an error. Otherwise its next batch is the one at the position.
	client *socket.Client
	warned map[string]bool
	closed bool
}

// Epoch describes an epoch. It is the same on all ranks.
type Epoch struct {
	// Number counts from 0.
	Number int
	// Steps is the number of batches that each rank takes in the whole epoch, also if it was resumed halfway.
	Steps int
	// FeatDim is the size of a frame of features, and VocabSize the number of token ids.
	// They are 0 for a job that makes no features or no tokens.
	FeatDim, VocabSize int
	// Digest stands for the job and its data, and Selection for the utterances that the job takes of it.
	// Ranks that differ in either must not train together.
	Digest, Selection string
}

// newLoader waits for the first epoch. The loader owns the server from here on, so a failure stops that too.
func newLoader(ctx context.Context, jobPath string, opts Options,
	connect func(context.Context, socket.Request) (*socket.Client, error), stopServer func(),
) (*Loader, error) {
	l := &Loader{connect: connect, stopServer: stopServer, timeout: opts.Timeout, log: opts.Log, warned: map[string]bool{}}
	var err error
	l.request, err = firstRequest(jobPath, opts)
	if err == nil {
		err = l.openFeed(ctx)
	}
	if err == nil {
		_, err = l.Epoch(ctx)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func firstRequest(jobPath string, opts Options) (socket.Request, error) {
	from := plan.Checkpoint{Epoch: opts.Epoch}
	switch {
	case opts.Epoch < 0:
		return socket.Request{}, fmt.Errorf("Options.Epoch is %d, but epochs count from 0", opts.Epoch)
	case !slices.Contains([]string{"", "train", "valid", "test"}, opts.DefaultMode):
		return socket.Request{}, fmt.Errorf(`Options.DefaultMode is %q, but must be "train", "valid" or "test"`, opts.DefaultMode)
	case opts.State == nil:
	case opts.Epoch != 0:
		return socket.Request{}, errors.New("Options.Epoch and Options.State both say where to start: set only one")
	case opts.State.checkpoint.Digest == "":
		return socket.Request{}, errors.New("Options.State is empty: load a saved state into it, or leave it nil")
	default:
		from = opts.State.checkpoint
	}
	jobPath, err := filepath.Abs(jobPath) // The program may change its folder before a later feed opens.
	if err != nil {
		return socket.Request{}, err
	}
	id := rand.Text()
	host, _ := os.Hostname() // It only makes the message about a clash more helpful.
	return socket.Request{
		Job: jobPath, DefaultMode: job.Mode(opts.DefaultMode), Set: slices.Clone(opts.Set),
		Rank: opts.Rank, WorldSize: opts.WorldSize, Accumulate: opts.Accumulate,
		From: from, AllowChanged: opts.AllowChanged,
		RunID: opts.RunID, Loader: id, Owner: fmt.Sprintf("pid %d on %s (%.8s)", os.Getpid(), host, id),
	}, nil
}

// Batches ranges over the rest of the current epoch, so each whole range is the next epoch. After a range that was
// left early, the next one goes on behind the last batch. An error is the last value of its range: an epoch never
// ends early without one.
func (l *Loader) Batches(ctx context.Context) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		for {
			var next *Batch
			err := l.withFeed(ctx, func() (err error) {
				next, err = l.takeBatch(ctx)
				return err
			})
			isLast := err != nil || next.endsEpoch
			if !yield(next, err) || isLast {
				return
			}
		}
	}
}

// Epoch describes the epoch that the next batch belongs to. It waits only if that epoch is not yet planned.
func (l *Loader) Epoch(ctx context.Context) (Epoch, error) {
	var e socket.Epoch
	err := l.withFeed(ctx, func() (err error) {
		e, err = l.enterEpoch(ctx)
		return err
	})
	return Epoch{Number: e.Epoch, Steps: e.Steps, FeatDim: e.FeatDim, VocabSize: e.VocabSize, Digest: e.Digest, Selection: e.Selection}, err
}

// State returns the position behind the last batch that was handed over. Behind an epoch's last batch, that is the
// start of the next epoch. If batches wait in a channel before they are trained on, save [Batch.After] instead.
func (l *Loader) State() State { return State{l.request.From} }

// Close ends the feed, and all that [Open] has started. Batches and states stay valid. A second call does nothing.
func (l *Loader) Close() {
	if l.closed {
		return
	}
	l.closed = true
	l.closeFeed()
	l.stopServer()
}

// withFeed calls receive with an open feed. While the server is away it keeps trying, until the timeout.
func (l *Loader) withFeed(ctx context.Context, receive func() error) error {
	if l.closed {
		return errClosed
	}
	// The pauses are added up, as a clock would also count the time that the job was suspended.
	for waited := time.Duration(0); ctx.Err() == nil; waited += reconnectPause {
		err := l.openFeed(ctx)
		if err == nil {
			err = receive()
		}
		if err == nil {
			return nil
		}
		l.closeFeed()
		if !socket.IsLost(err) {
			return err
		}
		if waited == 0 {
			l.log.Warn("speechfeed: waiting for the server", "error", err)
		}
		if l.timeout > 0 && waited > l.timeout {
			return fmt.Errorf("nothing came for %s: %w", l.timeout, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(reconnectPause):
		}
	}
	return context.Cause(ctx)
}

// openFeed connects at the loader's position, unless a feed is open.
func (l *Loader) openFeed(ctx context.Context) error {
	if l.client != nil {
		return nil
	}
	l.request.BadRows = consumer.BadRows{Count: len(l.badKeys), Keys: l.badKeys[max(0, len(l.badKeys)-maxNamedBadRows):]}
	client, err := l.connect(ctx, l.request)
	if err != nil {
		return err
	}
	client.Timeout = l.timeout
	l.client = client
	return nil
}

func (l *Loader) closeFeed() {
	if l.client != nil {
		l.client.Close()
		l.client = nil
	}
}

// enterEpoch returns the feed's current epoch, and logs what is new in its warnings.
func (l *Loader) enterEpoch(ctx context.Context) (socket.Epoch, error) {
	epoch, err := l.client.Epoch(ctx)
	if err != nil {
		return epoch, err
	}
	// The server completes the position, and moves it where a state was of another job or lay at its epoch's end.
	if from := l.request.From; from.Digest != epoch.Digest || from.Selection != epoch.Selection || from.Epoch != epoch.Epoch {
		l.request.From = epoch.Start
	}
	l.request.Fingerprint = epoch.Fingerprint
	l.request.AllowChanged = false // What was allowed once must not cover a later change.
	if l.request.Rank == 0 {
		l.warnOnce(epoch.Changed)
		for _, warning := range epoch.Warnings {
			l.warnOnce(warning)
		}
	}
	return epoch, nil
}

// takeBatch receives the next batch, and moves the position behind it.
func (l *Loader) takeBatch(ctx context.Context) (*Batch, error) {
	if _, err := l.enterEpoch(ctx); err != nil {
		return nil, err
	}
	received, err := l.client.Next(ctx)
	if err != nil {
		return nil, err
	}
	b, err := newBatch(received)
	if err != nil {
		return nil, err
	}
	l.request.From = received.After
	for _, bad := range b.BadRows {
		l.warnOnce(fmt.Sprintf("utterance %q gave way to a filler row: %s", bad.Key, bad.Reason))
		if !slices.Contains(l.badKeys, bad.Key) {
			l.badKeys = append(l.badKeys, bad.Key)
		}
	}
	for _, bad := range b.BadRecordings {
		l.warnOnce(fmt.Sprintf("rows go without the damaged recording %q: %s", bad.Key, bad.Reason))
	}
	for _, note := range b.Notes {
		l.warnOnce(note)
	}
	if b.endsEpoch {
		l.badKeys = nil
	}
	return b, nil
}

func (l *Loader) warnOnce(warning string) {
	if warning != "" && !l.warned[warning] {
		l.warned[warning] = true
		l.log.Warn("speechfeed: " + terminal.Message(warning))
	}
}
