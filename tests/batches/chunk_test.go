package batches

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

// startIn returns where part lies in whole, or -1.
func startIn(whole, part []float32) int {
	for start := range len(whole) - len(part) + 1 {
		if slices.Equal(whole[start:][:len(part)], part) {
			return start
		}
	}
	return -1
}

func TestChunksAreDrawnAnewAndShortRecordingsStayWhole(t *testing.T) {
	f := corpus(t, 200000, 7000)
	whole := audioRows(t, f.Open("{data: data.list, batch: {size: 2}}").Batches(0))
	sought := f.Open("{data: data.list, stages: [chunk: {seconds: 0.5}], batch: {max_seconds: 1}}")
	cut := f.Open("{data: data.list, stages: [int16, chunk: {seconds: 0.5}], batch: {max_seconds: 1}}")
	starts := map[int]bool{}
	for epoch := range 5 {
		batches := sought.Batches(epoch)
		rows := audioRows(t, batches)
		starts[startIn(whole["u0"], rows["u0"])] = true
		if len(rows["u0"]) != 8000 || !slices.Equal(rows["u1"], whole["u1"]) || !jobtest.Same(batches, cut.Batches(epoch)) {
			t.Errorf("epoch %d has the wrong samples", epoch)
		}
		if b := batches[0]; b.Seconds != 15000.0/16000 || b.Tensor("audio").Stored != batch.Int16 {
			t.Errorf("the batch has %v s, stored as %q", b.Seconds, b.Tensor("audio").Stored)
		}
	}
	if len(starts) != 5 || starts[-1] {
		t.Errorf("the chunks start at %v", starts)
	}
	if late := cut.Summary().Warnings; len(sought.Summary().Warnings) != 0 || len(late) != 1 || !strings.Contains(late[0], "put it first") {
		t.Errorf("warnings %q", late)
	}
	for option, want := range map[string][]float32{"": whole["u0"][96000:104000], ", whole_in_eval: true": whole["u0"]} {
		if got := audioRows(t, f.Open("{data: data.list, mode: valid, stages: [chunk: {seconds: 0.5"+option+"}], batch: {size: 2}}").Batches(3)); !slices.Equal(got["u0"], want) {
			t.Errorf("evaluation with %q has the wrong samples", option)
		}
	}
}

func TestChunksOfSegmentsAndOfTrustedLengths(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.flac", 16000, 63000)
	f.WriteLines("data.jsonl", `{"audio_filepath": "a.flac", "offset": 2, "duration": 2}`)
	const data = "{data: {path: data.jsonl, trust_lengths: true, sample_rate: 16000}, batch: {size: 1}"
	whole := jobtest.Rows[float32](t, f.Open(data + "}").Batches(0)[0], "audio")[0]
	run := f.Open(data + ", stages: [chunk: {seconds: 1.9}]}")
	for epoch := range 8 {
		if b := run.Batches(epoch)[0]; b.BadRows != nil || startIn(whole, jobtest.Rows[float32](t, b, "audio")[0]) < 0 {
			t.Errorf("epoch %d is not from the segment: %v", epoch, b.BadRows)
		}
	}
}

func TestAChunkWouldNotMatchItsTranscript(t *testing.T) {
	f := corpus(t, 9000)
	f.WriteLines("data.list", `{"key": "u0", "wav": "u0.flac", "txt": "spoken"}`)
	const job = "{data: data.list, batch: {size: 1}, %s stages: [chunk: {seconds: 0.1, %s}]}"
	f.Refuses(fmt.Sprintf(job, "fields: [audio, text],", ""), "not its text", "keep_text")
	f.Open(fmt.Sprintf(job, "", ""))
	if b := f.Open(fmt.Sprintf(job, "fields: [audio, text],", "keep_text: true")).Batches(0)[0]; b.Strings["text"][0] != "spoken" {
		t.Errorf("the text is %q", b.Strings["text"])
	}
}

type countingReader struct {
	*bytes.Reader
	read *atomic.Int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.read.Add(int64(n))
	return n, err
}

func TestOnlyTheChunkAndItsNoiseAreFetched(t *testing.T) {
	// At 35 minutes the noise is too long for a worker to keep.
	long := audiotest.WAV(16000, slices.Repeat(audiotest.Speech(1, 16000, 100003), 340))
	var read atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Unix(1, 0), countingReader{bytes.NewReader(long), &read})
	}))
	defer server.Close()
	f := jobtest.NewFolder(t)
	f.WriteLines("far.list", `{"key": "u", "wav": "`+server.URL+`/long.wav"}`)
	f.WriteLines("near.list", `{"key": "u", "wav": "`+f.Write("long.wav", long)+`"}`)
	const job = "{data: %s, stages: [chunk: {seconds: 2}, noise: {data: %[1]s}], batch: {size: 1}}"
	run := f.Open(fmt.Sprintf(job, "far.list"))
	read.Store(0)
	if !jobtest.Same(run.Batches(0), f.Open(fmt.Sprintf(job, "near.list")).Batches(0)) || read.Load() > 1<<20 {
		t.Errorf("the batch differs from the local one, or took %d of %d bytes", read.Load(), len(long))
	}
}
