package batches

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/explain"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// countedFolder lists utterances with a tenth of a second of audio, whose text is the id i+1, length(i) times over.
func countedFolder(t *testing.T, rows int, length func(i int) int) *jobtest.Folder {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.wav", 8000, 800)
	var lines []string
	for i := range rows {
		lines = append(lines, fmt.Sprintf(`{"key": "%d", "wav": "a.wav", "txt": "%s"}`, i+1, strings.Repeat(fmt.Sprint(i+1, " "), length(i))))
	}
	f.WriteLines("train.jsonl", lines...)
	return f
}

const countedJob = "data: train.jsonl\ntext: {units: ids}\n"

func flat[T int32 | int64](t *testing.T, b *batch.Batch, name string) []T {
	t.Helper()
	return slices.Concat(jobtest.Rows[T](t, b, name)...)
}

// checkPacked lays a batch of a countedFolder out anew, from its keys and their starts.
func checkPacked(t *testing.T, b *batch.Batch, rows, width int, length func(i int) int) {
	t.Helper()
	tokens, positions := make([]int64, rows*width), make([]int64, rows*width)
	edges := []int32{int32(rows * width)}
	for row := range rows {
		edges = append(edges, int32(row*width))
	}
	for k, start := range flat[int64](t, b, "token_starts") {
		var id int
		if _, err := fmt.Sscan(b.Keys()[k], &id); err != nil {
			t.Fatal(err)
		}
		end := int(start) + length(id-1)
		if int(start)/width != (end-1)/width {
			t.Errorf("example %d runs across a row's end", id)
		}
		copy(tokens[start:], slices.Repeat([]int64{int64(id)}, length(id-1)))
		edges = append(edges, int32(start), int32(end))
	}
	edges = slices.Compact(slices.Sorted(slices.Values(edges)))
	for k, start := range edges[:len(edges)-1] {
		for place := start; place < edges[k+1]; place++ {
			positions[place] = int64(place - start)
		}
	}
	if got := b.Tensor("tokens").Shape; !slices.Equal(got, []int{rows, width}) || !slices.Equal(flat[int64](t, b, "tokens"), tokens) {
		t.Errorf("tokens %v are %v, want %v", got, flat[int64](t, b, "tokens"), tokens)
	}
	if got := flat[int32](t, b, "cu_seqlens"); !slices.Equal(got, edges) {
		t.Errorf("cu_seqlens are %v, want %v", got, edges)
	}
	if got := flat[int64](t, b, "position_ids"); !slices.Equal(got, positions) {
		t.Errorf("position_ids are %v, want %v", got, positions)
	}
}

func TestPacksHoldEachExampleOnce(t *testing.T) {
	length := func(i int) int { return 1 + i*7%32 }
	for _, ranks := range []int{1, 5} {
		run := countedFolder(t, 90, length).Open(countedJob + fmt.Sprintf("world_size: %d\nbatch: {pack: {tokens: 32, rows: 3, max_seconds: 0.6}}", ranks))
		batches := run.Batches(0)
		for _, b := range batches {
			checkPacked(t, b, 3, 32, length)
			if examples := len(b.Keys()); examples > 6 || b.Tensor("audio").Shape[0] != examples || b.Tensor("token_lengths").Shape[0] != examples {
				t.Errorf("a batch of %d examples has the audio %v, under a bound of 6", examples, b.Tensor("audio").Shape)
			}
		}
		keys := slices.Sorted(slices.Values(jobtest.ValidKeys(t, batches)))
		if len(keys) != 90 || len(slices.Compact(keys)) != 90 {
			t.Errorf("%d ranks get the keys %v, want each of 90 once", ranks, keys)
		}
	}
}

func TestPlanReportsTheFillOfPacks(t *testing.T) {
	run := countedFolder(t, 7, func(int) int { return 5 }).Open(countedJob + "batch: {pack: {tokens: 10}}")
	epoch, err := run.Epoch(plan.Checkpoint{}, plan.Layout{})
	if err != nil {
		t.Fatal(err)
	}
	if report, err := explain.NewReport(epoch); err != nil || report.Packs != 4 || report.Fill != 35.0/40 {
		t.Errorf("%d packs are %g full, %v; want 35 tokens in 4 packs", report.Packs, report.Fill, err)
	}
}

func TestSkippedAndDamagedExamplesKeepTheirPlacesInAPack(t *testing.T) {
	length := func(i int) int { return []int{2, 14}[i] }
	f := countedFolder(t, 0, length)
	f.WriteSpeech("short.flac", 8000, 8000)
	f.WriteLines("train.jsonl", `{"key": "1", "wav": "short.flac", "txt": "1 1"}`, `{"key": "2", "wav": "a.wav", "txt": "`+strings.Repeat("2 ", 14)+`"}`)
	const packed = countedJob + "batch: {pack: {tokens: 16}}\n"
	skipped := f.Open(packed + "skip: ['1']").Batches(0)

	content, err := os.ReadFile(f.Path + "/short.flac")
	if err != nil {
		t.Fatal(err)
	}
	clear(content[len(content)/2:][:200])
	f.Write("short.flac", content)
	for _, batches := range [][]*batch.Batch{skipped, f.Open(packed).Batches(0)} {
		checkPacked(t, batches[0], 1, 16, length)
		if keys := jobtest.ValidKeys(t, batches); !slices.Equal(keys, []string{"2"}) || batches[0].Totals.Tokens != 14 {
			t.Errorf("%v are valid, with %d tokens; want only 2, with 14", keys, batches[0].Totals.Tokens)
		}
	}
}

func TestPackedEpochResumesOnOtherRanks(t *testing.T) {
	run := countedFolder(t, 2000, func(i int) int { return 5 + i*37%146 }).Open(countedJob + "batch: {pack: {tokens: 400}}")
	var position plan.Checkpoint
	seen := map[string]int{}
	for _, leg := range []struct{ ranks, steps int }{{8, 10}, {3, 20}, {5, 1000}} {
		layout := plan.Layout{WorldSize: leg.ranks, Accumulate: 1}
		epoch, err := run.Epoch(position, layout)
		if err != nil {
			t.Fatal(err)
		}
		position = epoch.Start()
		for step := epoch.First(); step < min(epoch.First()+leg.steps, epoch.Steps()); step++ {
			for rank := range leg.ranks {
				if o := epoch.Order(rank, step); !o.Filler {
					for _, key := range o.Keys() {
						seen[key]++
					}
				}
			}
			position = position.Advance(layout)
		}
	}
	for i := range 2000 {
		if times := seen[fmt.Sprint(i+1)]; times != 1 {
			t.Fatalf("example %d comes %d times", i+1, times)
		}
	}
}

func TestPackRefusals(t *testing.T) {
	f := countedFolder(t, 3, func(i int) int { return 10 * i })
	for _, tt := range []struct{ job, want string }{
		{countedJob + "batch: {pack: {tokens: 19}}", "it has 20 tokens, but a pack holds 19"},
		{countedJob + "batch: {pack: {tokens: 20, max_seconds: 0.05}}", "it has 0.1 s of audio"},
		{countedJob + "batch: {pack: {tokens: 0}}", "must be from 1"},
		{countedJob + "batch: {pack: {tokens: 20}, size: 4}", "it does not work with pack"},
		{countedJob + "batch: {pack: {tokens: 20}}\ncollate: [{name: cu_seqlens, from: tokens}]", "every packed batch has a field cu_seqlens"},
		{countedJob + "batch: {pack: {tokens: 20}}\nmode: valid", "without any token to pack"},
		{"data: train.jsonl\nbatch: {pack: {tokens: 20}}", "the job makes none"},
	} {
		f.Refuses(tt.job, tt.want)
	}
}

func TestPacksInAMixKeepToAWindowOfTheFilesThatListsRead(t *testing.T) {
	f := jobtest.NewFolder(t)
	for _, source := range []string{"a", "b"} {
		var lines []string
		for i := range 600 {
			clips := fmt.Sprintf(`["%s%d.wav"]`, source, i/200)
			if i%200 == 0 {
				f.WriteSpeech(fmt.Sprintf("%s%d.wav", source, i/200), 8000, 80)
			} else if i%2 == 0 {
				clips = "[]"
			}
			lines = append(lines, fmt.Sprintf(`{"key": "%s%d-%d", "clips": %s, "tokens": "%s"}`, source, i/200, i, clips, strings.Repeat("1 ", 1+i%9)))
		}
		f.WriteLines(source+".jsonl", lines...)
	}
	const entry = "{path: %s.jsonl, weight: 1, columns: {audio: none}, keep: {clips: audio_list, tokens: integers}}"
	run := f.Open(fmt.Sprintf("data: ["+entry+", "+entry+"]\nbatch: {pack: {tokens: 100}, shard_window: 1}", "a", "b"))
	epoch, err := run.Epoch(plan.Checkpoint{}, plan.Layout{})
	if err != nil {
		t.Fatal(err)
	}
	if stats := epoch.Schedule().Stats(); stats.Rows != 1200 || stats.Fill < 0.9 {
		t.Errorf("%d examples fill %.2f of their packs, want 1200 and over 0.9", stats.Rows, stats.Fill)
	}
	for o := range epoch.Orders(0) {
		keys := o.Keys()
		if slices.ContainsFunc(keys, func(key string) bool { return key[:2] != keys[0][:2] }) {
			t.Fatalf("a batch has %v, from more than one file", keys)
		}
	}
}

func TestPackedLabelsOfATextLackTheFirstAndThoseOfASkippedExample(t *testing.T) {
	run := countedFolder(t, 3, func(int) int { return 3 }).Open(countedJob +
		"batch: {pack: {tokens: 10}}\nskip: ['2']\ncollate: [{name: tokens}, {name: labels, from: tokens, pad: -100}]")
	b := run.Batches(0)[0]
	labelsByKey := map[string][]int64{"1": {-100, 1, 1}, "2": {-100, -100, -100}, "3": {-100, 3, 3}}
	var want []int64
	for _, key := range b.Keys() {
		want = append(want, labelsByKey[key]...)
	}
	if got := flat[int64](t, b, "labels"); !slices.Equal(got, append(want, -100)) {
		t.Errorf("the examples %v have the labels %v", b.Keys(), got)
	}
}
