// Package jobtest runs job files in tests, the way `speechfeed dump` does.
package jobtest

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/recipe"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Folder is a temporary folder for a test's data and jobs, with a cache of its own.
type Folder struct {
	t     testing.TB
	Path  string
	Cache string
	// Python runs the jobs' functions.
	Python *runner.Pool
}

// NewFolder returns an empty folder.
func NewFolder(t testing.TB) *Folder {
	pool := runner.NewPool(interpreter())
	t.Cleanup(pool.Close)
	return &Folder{t: t, Path: t.TempDir(), Cache: t.TempDir(), Python: pool}
}

// Write makes a file, and the folders above it, and returns its path.
func (f *Folder) Write(name string, content []byte) string {
	f.t.Helper()
	path := filepath.Join(f.Path, name)
	f.must(os.MkdirAll(filepath.Dir(path), 0o755))
	f.must(os.WriteFile(path, content, 0o644))
	return path
}

// WriteLines makes a text file.
func (f *Folder) WriteLines(name string, lines ...string) string {
	f.t.Helper()
	return f.Write(name, []byte(strings.Join(lines, "\n")+"\n"))
}

// WriteSpeech makes a mono WAV file, or a FLAC file if name says so, and returns its samples, which depend only on their number.
func (f *Folder) WriteSpeech(name string, rate, samples int) []int16 {
	f.t.Helper()
	speech, encode := audiotest.Speech(uint64(samples), rate, samples), audiotest.WAV
	if strings.HasSuffix(name, ".flac") {
		encode = audiotest.FLAC
	}
	f.Write(name, encode(rate, speech))
	return speech
}

// Run is an opened job.
type Run struct {
	*dataset.Dataset
	Job *job.Job
	// Store is the one that its batches are made with.
	Store *storage.Store

	folder *Folder
}

// TryOpen writes the job file's text to job.yaml and opens it, as a coordinator that was sent it would.
func (f *Folder) TryOpen(jobText string) (*Run, error) {
	f.t.Helper()
	j, err := recipe.Load(f.Write("job.yaml", []byte(jobText)), os.ReadFile)
	if err != nil {
		return nil, err
	}
	j, err = job.Decode(j.Encode())
	f.must(err)
	opened, err := dataset.Open(f.t.Context(), j, dataset.Options{Store: storage.Unrestricted(), CacheDir: f.Cache, Python: f.Python})
	if err != nil {
		return nil, err
	}
	f.t.Cleanup(func() { f.must(opened.Close()) })
	return &Run{Dataset: opened, Job: j, Store: storage.Unrestricted(), folder: f}, nil
}

// Open is TryOpen for a job that must open.
func (f *Folder) Open(jobText string) *Run {
	f.t.Helper()
	run, err := f.TryOpen(jobText)
	f.must(err)
	return run
}

// Refuses demands that the job fails before its first batch, with a message that has all the phrases.
func (f *Folder) Refuses(jobText string, phrases ...string) {
	f.t.Helper()
	run, err := f.TryOpen(jobText)
	if err == nil {
		_, err = run.Epoch(plan.Checkpoint{}, plan.Layout{WorldSize: run.Job.WorldSize})
	}
	RequireError(f.t, err, phrases...)
}

// RequireError demands an error whose message has all the phrases.
func RequireError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error lacks %q:\n%v", phrase, err)
		}
	}
}

// TryBatches makes an epoch for the job's world size, step by step and rank by rank.
func (r *Run) TryBatches(epoch int) ([]*batch.Batch, error) {
	planned, err := r.Epoch(plan.Checkpoint{Epoch: epoch}, plan.Layout{WorldSize: r.Job.WorldSize})
	if err != nil {
		return nil, err
	}
	m := maker.New(r.Job, maker.Options{Store: r.Store, Python: r.folder.Python})
	var batches []*batch.Batch
	for step := range planned.Steps() {
		for rank := range r.Job.WorldSize {
			orders, err := order.Decode(order.Encode([]order.Order{planned.Order(rank, step)}))
			r.folder.must(err)
			payload, err := m.Make(r.folder.t.Context(), orders[0], nil)
			if err != nil {
				return nil, err
			}
			made, err := batch.Decode(payload)
			r.folder.must(err)
			batches = append(batches, made)
		}
	}
	return batches, nil
}

// Batches is TryBatches for an epoch that must succeed.
func (r *Run) Batches(epoch int) []*batch.Batch {
	r.folder.t.Helper()
	batches, err := r.TryBatches(epoch)
	r.folder.must(err)
	return batches
}

// Same reports whether two runs of batches have the same bytes.
func Same(a, b []*batch.Batch) bool {
	join := func(batches []*batch.Batch) (joined []byte) {
		for _, made := range batches {
			joined = append(joined, made.Safetensors()...)
		}
		return joined
	}
	return bytes.Equal(join(a), join(b))
}

// Rows returns a tensor's numbers, padding included, row by row. T must be its element type.
func Rows[T float32 | int32 | int64 | uint16](t testing.TB, b *batch.Batch, name string) [][]T {
	t.Helper()
	tensor := b.Tensor(name)
	if tensor == nil || batch.ElementSize(tensor.DType) != binary.Size(T(0)) {
		t.Fatalf("the batch has no tensor %q of %T", name, T(0))
	}
	data, rows := bytes.NewReader(tensor.AppendExpanded(nil)), make([][]T, tensor.Shape[0])
	width := data.Len() / binary.Size(T(0)) / max(len(rows), 1)
	for i := range rows {
		rows[i] = make([]T, width)
		if err := binary.Read(data, binary.LittleEndian, rows[i]); err != nil {
			t.Fatal(err)
		}
	}
	return rows
}

// ValidKeys lists the keys of the rows with valid = 1, in order.
func ValidKeys(t testing.TB, batches []*batch.Batch) []string {
	t.Helper()
	var keys []string
	for _, b := range batches {
		for i, valid := range Rows[int32](t, b, job.ValidField) {
			if valid[0] == 1 {
				keys = append(keys, b.Keys()[i])
			}
		}
	}
	return keys
}

func (f *Folder) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}
