// Package consumer opens feeds and hands their batches over in order.
package consumer

import (
	"context"
	"errors"

	"github.com/speechfeed/speechfeed/internal/engine"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// ErrClosed is returned by a feed that was closed, or whose consumer was.
var ErrClosed = errors.New("the feed is closed")

// Consumer is the trainers' end of a pool.
type Consumer struct{}

// Request says which batches a feed delivers.
type Request struct {
	Job    *job.Job
	Layout plan.Layout
	Rank   int
	From   plan.Checkpoint
	// Epochs ends the feed with io.EOF after so many epochs, From's included,
	// and nothing beyond them is made. Zero runs on for ever.
	Epochs int
	// RunID names the training and Owner the process, such as "pid 7 on gpu1".
	// Two owners with one RunID, job and rank clash. No RunID, no check.
	RunID, Owner string
}

// EpochInfo describes an epoch. The feed delivers steps First to Steps-1.
type EpochInfo struct {
	Start   plan.Checkpoint
	First   int
	Steps   int
	Summary engine.Summary
}

// Batch is one step of one rank.
type Batch struct {
	Epoch, Step int
	// Payload is the compact wire form. It is valid until Release.
	Payload []byte
	// After resumes behind this batch; behind an epoch's last, at the next epoch.
	After plan.Checkpoint
}

// Release gives the payload's memory back for later batches. Call it at most once.
func (b Batch) Release() {}

// Feed is one rank's open iterator.
type Feed struct{}

// Open checks the request and returns without waiting for any server. All that
// goes wrong later, a clash of ranks too, is an error of Epoch and Next.
func (c *Consumer) Open(ctx context.Context, req Request) (*Feed, error) { return nil, ErrClosed }

// Epoch describes the epoch that Next serves next.
func (f *Feed) Epoch(ctx context.Context) (EpochInfo, error) { return EpochInfo{}, ErrClosed }

// Next returns the next batch. When ctx ends first, the feed stays usable.
func (f *Feed) Next(ctx context.Context) (Batch, error) { return Batch{}, ErrClosed }

// Waiting says what a stalled feed waits for. Any goroutine may call it.
func (f *Feed) Waiting() string { return "" }

// Close ends the feed. Any goroutine may call it, any number of times.
func (f *Feed) Close() {}
