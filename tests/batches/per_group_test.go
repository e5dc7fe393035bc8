package batches

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

const perSpeaker = "batch: {size: 12, per_group: {column: speaker, rows: 4}}\n"

// writeSpeakers writes a manifest with so many rows of each speaker. A key is its speaker, a dash and a number.
func writeSpeakers(f *jobtest.Folder, name string, counts ...int) {
	f.WriteSpeech("clip.wav", 8000, 400)
	var lines []string
	for speaker, count := range counts {
		for i := range count {
			lines = append(lines, fmt.Sprintf(`{"key": "%s%d-%d", "wav": "clip.wav", "speaker": "%[1]s%[2]d"}`, name, speaker, i))
		}
	}
	f.WriteLines(name+".list", lines...)
}

func TestBatchesHoldWholeGroupsOfDifferentSpeakers(t *testing.T) {
	f := jobtest.NewFolder(t)
	writeSpeakers(f, "a", 8, 16, 4, 12, 8, 8, 4, 12)
	writeSpeakers(f, "b", 4, 8, 4, 8)
	for data, rows := range map[string]int{
		"data: a.list":                72,
		"data: a.list\nmode: valid":   72,
		"data: a.list\nworld_size: 5": 72,
		"data: a.list\ncycle: 3":      216,
		"data: [{path: a.list, weight: 1}, {path: b.list, weight: 1}]\ncycle: 3": 288,
	} {
		batches := f.Open(perSpeaker + data).Batches(1)
		if got := len(jobtest.ValidKeys(t, batches)); got != rows {
			t.Errorf("%q gives %d rows, want %d", data, got, rows)
		}
		for i, b := range batches {
			keys := jobtest.ValidKeys(t, batches[i:i+1])
			var speakers []string
			for group := range slices.Chunk(keys, 4) {
				speaker, _, _ := strings.Cut(group[0], "-")
				others := slices.ContainsFunc(group, func(key string) bool { return !strings.HasPrefix(key, speaker+"-") })
				if others || slices.Contains(speakers, speaker) || len(slices.Compact(slices.Sorted(slices.Values(group)))) != 4 {
					t.Errorf("%q gives the batch %v", data, b.Keys())
				}
				speakers = append(speakers, speaker)
			}
			if len(speakers) != 3 && !strings.Contains(data, "world_size") {
				t.Errorf("%q gives a batch of the speakers %v", data, speakers)
			}
		}
	}
}

func TestOneLargeSpeakerIsWarnedOfOrDropped(t *testing.T) {
	f := jobtest.NewFolder(t)
	writeSpeakers(f, "a", 40, 8, 8)
	if warnings := f.Open(perSpeaker + "data: a.list").Summary().Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "the last 8 of 10 batches") {
		t.Errorf("warnings %q", warnings)
	}
	dropping := f.Open("{data: a.list, batch: {size: 12, per_group: {column: speaker, rows: 4}, drop_short: true}}")
	if got := len(jobtest.ValidKeys(t, dropping.Batches(0))); got != 24 {
		t.Errorf("%d rows are left, want 24", got)
	}
}

func TestPerGroupIsRefusedWhereItCannotWork(t *testing.T) {
	f := jobtest.NewFolder(t)
	writeSpeakers(f, "a", 4, 4)
	const fours = "per_group: {column: speaker, rows: 4}"
	for batch, want := range map[string]string{
		fours:                                            "needs batch.size",
		fours + ", size: 10":                             "use 12",
		fours + ", size: 8, max_seconds: 9":              "batch.max_seconds",
		fours + ", size: 8, shard_window: 9":             "batch.shard_window",
		fours + ", size: 8, group_by: speaker":           "batch.group_by",
		fours + ", size: 8, sort: ascending":             "batch.sort",
		"size: 8, per_group: {column: speaker, rows: 0}": "batch.per_group.rows",
		"size: 8, per_group: {column: speeker, rows: 4}": "batch.per_group.column",
		"size: 8, per_group: {column: audio, rows: 4}":   "neither a text nor a number",
	} {
		f.Refuses("{data: a.list, batch: {"+batch+"}}", want)
	}
	f.WriteLines("gap.list", `{"key": "u0", "wav": "clip.wav", "speaker": "s"}`, `{"key": "u1", "wav": "clip.wav"}`)
	f.Refuses(perSpeaker+"data: gap.list", "gap.list:2", "needs its speaker")
}
