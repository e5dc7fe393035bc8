package batches

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

func TestWindowsPutTogetherGiveTheRecordingOnAnyRanks(t *testing.T) {
	f := corpus(t, 50000, 16000, 700)
	// A stage before the windows draws once for the recording, so they tile what it has made.
	for _, before := range []string{"", "resample: {rate: 22050},", "speed: {factors: [0.9, 1.1]}, gain,"} {
		for epoch := range 3 {
			whole := audioRows(t, f.Open("{data: data.list, stages: ["+before+"], batch: {size: 2}}").Batches(epoch))
			windows := audioRows(t, f.Open("{data: data.list, world_size: 3, stages: ["+before+"windows: {seconds: 1}], batch: {size: 2}}").Batches(epoch))
			for key, want := range whole {
				var joined []float32
				for i := 0; windows[fmt.Sprint(key, "-", i)] != nil; i++ {
					joined = append(joined, windows[fmt.Sprint(key, "-", i)]...)
					delete(windows, fmt.Sprint(key, "-", i))
				}
				if !slices.Equal(joined, want) {
					t.Errorf("after %q in epoch %d, the windows of %s have %d samples that are not its %d", before, epoch, key, len(joined), len(want))
				}
			}
			if len(windows) > 0 {
				t.Errorf("after %q there are also %v", before, slices.Collect(maps.Keys(windows)))
			}
		}
	}
}

func TestWindowsResumeOnOtherRanks(t *testing.T) {
	run := corpus(t, 50000, 31000, 8000).Open("{data: data.list, stages: [windows: {seconds: 0.25}], batch: {size: 2}}")
	var keys []string
	var position plan.Checkpoint
	for _, leg := range []struct{ ranks, steps int }{{3, 2}, {2, 100}} {
		layout := plan.Layout{WorldSize: leg.ranks}
		e, err := run.Epoch(position, layout)
		if err != nil {
			t.Fatal(err)
		}
		position = e.Start()
		for step := e.First(); step < min(e.Steps(), e.First()+leg.steps); step++ {
			for rank := range leg.ranks {
				if o := e.Order(rank, step); !o.Filler {
					keys = append(keys, o.Keys()...)
				}
			}
			position = position.Advance(e.Layout())
		}
	}
	slices.Sort(keys)
	if want := 13 + 8 + 2; len(keys) != want || len(slices.Compact(keys)) != want {
		t.Errorf("the windows are %v", keys)
	}
}

func TestADamagedRecordingCostsOnlyItsBadWindows(t *testing.T) {
	f := corpus(t, 160000, 32100)
	content, err := os.ReadFile(f.Path + "/u0.flac")
	if err != nil {
		t.Fatal(err)
	}
	copy(content[len(content)/2:], strings.Repeat("damage", 100))
	f.Write("u0.flac", content)
	run := f.Open("{data: data.list, mode: test, max_errors: 1, stages: [windows: {seconds: 1}, fbank], batch: {size: 3}}")
	batches, count := run.Batches(0), run.Summary().CountBadRows()
	for _, b := range batches {
		for _, bad := range b.BadRows {
			if _, err := count.Add(bad); err != nil || bad.Key != "u0" {
				t.Errorf("%q is bad: %v", bad.Key, err)
			}
		}
	}
	// The last 100 samples of u1 give no frame, which is no error.
	if keys := jobtest.ValidKeys(t, batches); len(keys) < 10 || len(keys) > 11 || !slices.Contains(keys, "u0-9") || slices.Contains(keys, "u1-2") {
		t.Errorf("the valid windows are %v", keys)
	}
}

func TestAWindowIsFoundByItsKey(t *testing.T) {
	e, err := corpus(t, 50000).Open("{data: data.list, stages: [windows: {seconds: 1}], batch: {size: 2}}").Epoch(plan.Checkpoint{}, plan.Layout{})
	if err != nil {
		t.Fatal(err)
	}
	if item, err := e.Items().Find("u0-2"); err != nil || e.OrderOf(item).Keys()[0] != "u0-2" {
		t.Errorf("found item %d: %v", item, err)
	}
	_, err = e.Items().Find("u0-4")
	jobtest.RequireError(t, err, "no window 4")
}

func TestAWindowsOrderCarriesOnlyItsOwnLabelsAndTurns(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Write("long.wav", audiotest.WAV(8000, make([]int16, 600*8000)))
	var labels, turns []string
	for i := range 600 * 50 {
		labels = append(labels, fmt.Sprint(i))
	}
	for i := range 600 {
		turns = append(turns, fmt.Sprintf(`{"start": %d, "end": %[1]d.5, "speaker": "s%d"}`, i, i%2))
	}
	f.WriteLines("data.list", fmt.Sprintf(`{"key": "a", "wav": "long.wav", "km": [%s], "turns": [%s]}`, strings.Join(labels, ","), strings.Join(turns, ",")))
	run := f.Open(`{data: {path: data.list, keep: {km: {type: integers, rate: 50}, turns: segments}}, batch: {size: 50},
		stages: [windows: {seconds: 2, start: start}, activity: {from: turns, rate: 2, max_speakers: 2}]}`)
	for _, b := range run.Batches(0) {
		for i, start := range jobtest.Rows[int64](t, b, "start") {
			km, speakers := jobtest.Rows[int64](t, b, "km")[i], jobtest.Rows[float32](t, b, "speakers")[i]
			if km[0] != start[0]/160 || km[99] != km[0]+99 || !slices.Equal(speakers, []float32{1, 0, 0, 0, 0, 1, 0, 0}) {
				t.Fatalf("the window from sample %d has the labels from %d and the speakers %v", start[0], km[0], speakers)
			}
		}
	}
	e, err := run.Epoch(plan.Checkpoint{}, plan.Layout{})
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range e.Order(0, 0).Rows {
		if slices.ContainsFunc(row.Cells, func(cell order.Cell) bool { return len(cell.Text)+len(cell.Source.Inline) > 400 }) {
			t.Fatalf("%s carries much of its recording", row.Name())
		}
	}
}

func TestChunksComeInProportionToLengthEachWithItsOwnDraw(t *testing.T) {
	f := corpus(t, 160000, 40000, 9000)
	const job = "data: data.list\nstages: [chunk: {seconds: 0.25, per_seconds: 1.2, start: start}]\nbatch: {size: 4}\n"
	starts := map[string]map[int64]bool{"u0": {}, "u1": {}, "u2": {}}
	for _, b := range f.Open(job).Batches(0) {
		for i, start := range jobtest.Rows[int64](t, b, "start") {
			starts[b.Keys()[i]][start[0]] = true
		}
	}
	if len(starts["u0"]) != 8 || len(starts["u1"]) != 2 || len(starts["u2"]) != 1 {
		t.Errorf("the chunks start at %v", starts)
	}
	if keys := jobtest.ValidKeys(t, f.Open(job+"mode: valid").Batches(0)); len(keys) != 3 {
		t.Errorf("evaluation has %v", keys)
	}
	f.Refuses("{data: data.list, stages: [windows: {seconds: 1, hop: 0}, chunk: {seconds: 0.1, per_seconds: 1}], batch: {size: 4}}", "as an earlier stage does")
}

func TestASilentChunkIsDrawnAgain(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Write("a.wav", audiotest.WAV(8000, append(make([]int16, 16000), audiotest.Speech(1, 8000, 24000)...)))
	for option, wantsSilence := range map[string]bool{"": true, ", min_lufs: -60": false} {
		silent := false
		for _, b := range f.Open("{data: a.wav, cycle: 40, stages: [chunk: {seconds: 0.5, start: start" + option + "}], batch: {size: 1}}").Batches(0) {
			isSilent := slices.Max(jobtest.Rows[float32](t, b, "audio")[0]) == 0
			if start := jobtest.Rows[int64](t, b, "start")[0][0]; isSilent && start > 12100 || !isSilent && start < 12000 {
				t.Errorf("the chunk from sample %d is not the one that was read", start)
			}
			silent = silent || isSilent
		}
		if silent != wantsSilence {
			t.Errorf("with %q, that a chunk is silent is %v", option, silent)
		}
	}
}

func TestAWindowThatOnlyATrustedLengthHasIsNoDamage(t *testing.T) {
	f := corpus(t, 32000)
	f.WriteLines("data.list", `{"key": "a", "wav": "u0.flac", "duration": 2.004}`)
	for _, size := range []int{1, 3} {
		batches := f.Open(fmt.Sprintf("{data: {path: data.list, trust_lengths: true, sample_rate: 16000}, mode: test, stages: [windows: {seconds: 1}], batch: {size: %d}}", size)).Batches(0)
		keys := jobtest.ValidKeys(t, batches)
		slices.Sort(keys)
		if !slices.Equal(keys, []string{"a-0", "a-1"}) || slices.ContainsFunc(batches, func(b *batch.Batch) bool { return len(b.BadRows) > 0 }) {
			t.Errorf("in batches of %d the valid windows are %v, or one is bad", size, keys)
		}
	}
}
