package explain_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/explain"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// epochOf plans a job whose manifest, named list, has these lines. It may name a.wav, b.wav and c.wav, which last 1.005 s.
func epochOf(t *testing.T, job string, lines ...string) *dataset.Epoch {
	t.Helper()
	f := jobtest.NewFolder(t)
	for _, name := range []string{"a.wav", "b.wav", "c.wav"} {
		f.WriteSpeech(name, 16000, 16080)
	}
	f.WriteLines("list", lines...)
	epoch, err := f.Open(job).Epoch(plan.Checkpoint{}, plan.Layout{})
	if err != nil {
		t.Fatal(err)
	}
	return epoch
}

func TestRequestsAreCountedForEachFileThatARowReads(t *testing.T) {
	for _, tt := range []struct {
		name, kept, value string
		want              float64
	}{
		{"each item of a list", "audio_list", `["b.wav", "c.wav"]`, 3},
		{"an empty list", "audio_list", `[]`, 1},
		{"numbers in the manifest", "floats", `[1, 2]`, 1},
		{"no numbers in the manifest", "floats", `[]`, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			epoch := epochOf(t, "{data: {path: list, keep: {x: "+tt.kept+"}}, batch: {size: 1}, fields: [audio, x]}", `{"key": "a", "wav": "a.wav", "x": `+tt.value+`}`)
			report, err := explain.NewReport(epoch)
			if want := (explain.Requests{Global: tt.want, ShardWindow: tt.want}); err != nil || report.Requests != want {
				t.Errorf("the requests are %+v, want %+v: %v", report.Requests, want, err)
			}
		})
	}
}

func TestAProfileShowsAColumnOfLengthsAsItIsWritten(t *testing.T) {
	for _, kept := range []string{"text", "number"} {
		epoch := epochOf(t, "{data: {path: list, keep: {x: "+kept+"}}, batch: {size: 1, length: x, length_scale: 100}}", `{"key": "a", "wav": "a.wav", "x": 2.5}`)
		if got := explain.NewProfile(epoch).Histograms[0].Most; math.Abs(got-2.5) > 1e-9 {
			t.Errorf("kept as %s, the greatest length is %g, want 2.5", kept, got)
		}
	}
}

func TestLocateSaysThatARecordingLacksAWindow(t *testing.T) {
	epoch := epochOf(t, "{data: list, stages: [windows: {seconds: 0.5}], batch: {size: 1}}", `{"key": "a", "wav": "a.wav"}`)
	listings, err := explain.Locate(epoch, "a-7")
	if err != nil || !strings.Contains(fmt.Sprint(listings), "no window 7") {
		t.Errorf("Locate = %v, %v", listings, err)
	}
}

func TestOnlyASkippedRowIsBlamedOnTheSkipList(t *testing.T) {
	epoch := epochOf(t, "{data: {path: list, trust_lengths: true, sample_rate: 16000}, skip: [b], mode: test, stages: [windows: {seconds: 1}, fbank], batch: {size: 9}}",
		`{"key": "a", "wav": "a.wav", "duration": 1.05}`, `{"key": "b", "wav": "b.wav", "duration": 1}`)
	m := maker.New(epoch.Dataset().Program().Job, maker.Options{Store: storage.Unrestricted()})
	in, err := explain.Inspect(t.Context(), epoch, m, 0, 0)
	if err != nil {
		t.Fatal(err)
	}
	var reasons []string
	for _, row := range in.Rows {
		reasons = append(reasons, row.WhyInvalid)
	}
	for _, want := range []string{`"a", which is shorter than its manifest says`, `"b", which is on the skip list`} {
		if !slices.ContainsFunc(reasons, func(reason string) bool { return strings.Contains(reason, want) }) {
			t.Errorf("no row stands for %s: the reasons are %q", want, reasons)
		}
	}
}
