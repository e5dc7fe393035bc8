package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/socket"
)

// Dump is what `speechfeed dump` wrote for a job.
type Dump struct {
	Job           string
	Ranks, Epochs int
	files         [][]string // by rank, in the order of delivery
}

// NewDump dumps the first epochs of a job file.
func NewDump(t testing.TB, job string, ranks, epochs int) *Dump {
	t.Helper()
	d, out, cache := &Dump{job, ranks, epochs, make([][]string, ranks)}, t.TempDir(), t.TempDir()
	for epoch := range epochs {
		p := Spawn(t, "speechfeed", "dump", job, "--out", out, "--cache", cache,
			"--epoch", strconv.Itoa(epoch), "--world-size", strconv.Itoa(ranks))
		if p.Wait() != 0 {
			t.Fatal("dump failed")
		}
		for rank := range ranks {
			files, _ := filepath.Glob(filepath.Join(out, fmt.Sprintf("epoch-%d/rank-%d/step-*.safetensors", epoch, rank)))
			if len(files) == 0 {
				t.Fatalf("dump wrote nothing for rank %d in epoch %d", rank, epoch)
			}
			d.files[rank] = append(d.files[rank], files...)
		}
	}
	return d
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
			file, start := tr.dump.files[rank][tr.taken], time.Now()
			got, err := client.Next(tr.t.Context())
			if err != nil {
				tr.t.Fatalf("in place of %s: %v", file, err)
			}
			tr.LongestWait = max(tr.LongestWait, time.Since(start))
			decoded, err := batch.Decode(got.Payload)
			must(tr.t, err)
			want, err := os.ReadFile(file)
			must(tr.t, err)
			if !bytes.Equal(decoded.Safetensors(), want) {
				tr.t.Fatalf("step %d of epoch %d of rank %d differs from %s", decoded.Step, decoded.Epoch, decoded.Rank, file)
			}
		}
		tr.taken++
	}
}

// Finish takes the remaining steps and demands that no other follows.
func (tr *Training) Finish() {
	tr.t.Helper()
	tr.Take(len(tr.dump.files[0]) - tr.taken)
	for rank, client := range tr.ranks {
		if _, err := client.Next(tr.t.Context()); !errors.Is(err, io.EOF) || len(tr.dump.files[rank]) != tr.taken {
			tr.t.Errorf("rank %d, after %d of its %d steps: %v, want the end", rank, tr.taken, len(tr.dump.files[rank]), err)
		}
	}
	tr.t.Logf("the longest wait for a batch was %v", tr.LongestWait.Round(time.Millisecond))
}
