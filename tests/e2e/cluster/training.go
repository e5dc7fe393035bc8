package cluster

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/consumer/socket"
)

// Dump is what `speechfeed dump` wrote for a job.
type Dump struct {
	Job           string
	Ranks, Epochs int
	sums          [][]uint64 // of the files, by rank, in the order of delivery
}

var sumSeed = maphash.MakeSeed()

// NewDump dumps the first epochs of a job file, with further flags.
func NewDump(t testing.TB, job string, ranks, epochs int, flags ...string) *Dump {
	t.Helper()
	d, out, cache := &Dump{job, ranks, epochs, make([][]uint64, ranks)}, t.TempDir(), t.TempDir()
	for epoch := range epochs {
		p := Spawn(t, "speechfeed", append([]string{"dump", job, "--out", out, "--cache", cache,
			"--epoch", strconv.Itoa(epoch), "--world-size", strconv.Itoa(ranks)}, flags...)...)
		if p.Wait() != 0 {
			t.Fatal("dump failed")
		}
		for rank := range ranks {
			files, _ := filepath.Glob(filepath.Join(out, fmt.Sprintf("epoch-%d/rank-%d/step-*.safetensors", epoch, rank)))
			if len(files) == 0 {
				t.Fatalf("dump wrote nothing for rank %d in epoch %d", rank, epoch)
			}
			for _, file := range files {
				content, err := os.ReadFile(file)
				must(t, errors.Join(err, os.Remove(file)))
				d.sums[rank] = append(d.sums[rank], maphash.Bytes(sumSeed, content))
			}
		}
	}
	return d
}

// check demands that payload is a rank's i-th batch.
func (d *Dump) check(rank, i int, payload []byte) error {
	b, err := batch.Decode(payload)
	if err == nil && maphash.Bytes(sumSeed, b.Safetensors()) != d.sums[rank][i] {
		return fmt.Errorf("step %d of epoch %d of rank %d is not batch %d of the dump's rank %d", b.Step, b.Epoch, b.Rank, i, rank)
	}
	return err
}

// Require demands that a batch is the dump's at its step of the first epoch.
func (d *Dump) Require(t testing.TB, rank int, b socket.Batch) {
	t.Helper()
	must(t, d.check(rank, b.Step, b.Payload))
}

// Training is all ranks of a job, which step together as under DDP.
type Training struct {
	// LongestWait is the longest that a rank has waited for a batch.
	LongestWait time.Duration

	t     testing.TB
	dump  *Dump
	ranks []*socket.Client
	taken int
}

// Train opens every rank of a dump's job through a consumer's socket.
func Train(t testing.TB, path string, dump *Dump) *Training {
	t.Helper()
	tr := &Training{t: t, dump: dump}
	for rank := range dump.Ranks {
		client, err := socket.Open(t.Context(), path, socket.Request{
			Job: dump.Job, Rank: rank, WorldSize: dump.Ranks, Epochs: dump.Epochs, RunID: t.Name(), Owner: "the test",
		})
		must(t, err)
		t.Cleanup(func() { client.Close() })
		client.Timeout = Patience
		tr.ranks = append(tr.ranks, client)
	}
	return tr
}

// Take takes steps steps on every rank and demands the dump's bytes.
func (tr *Training) Take(steps int) {
	tr.t.Helper()
	for range steps {
		for rank, client := range tr.ranks {
			start := time.Now()
			// The client's own timeout does not run while a coordinator says that it plans.
			ctx, cancel := context.WithTimeout(tr.t.Context(), Patience)
			got, err := client.Next(ctx)
			cancel()
			if err != nil {
				tr.t.Fatalf("in place of batch %d of rank %d: %v", tr.taken, rank, err)
			}
			tr.LongestWait = max(tr.LongestWait, time.Since(start))
			must(tr.t, tr.dump.check(rank, tr.taken, got.Payload))
		}
		tr.taken++
	}
}

// Finish takes the remaining steps and demands that no other follows.
func (tr *Training) Finish() {
	tr.t.Helper()
	tr.Take(len(tr.dump.sums[0]) - tr.taken)
	for rank, client := range tr.ranks {
		if _, err := client.Next(tr.t.Context()); !errors.Is(err, io.EOF) || len(tr.dump.sums[rank]) != tr.taken {
			tr.t.Errorf("rank %d, after %d of its %d steps: %v, want the end", rank, tr.taken, len(tr.dump.sums[rank]), err)
		}
	}
	tr.t.Logf("the longest wait for a batch was %v", tr.LongestWait.Round(time.Millisecond))
}
