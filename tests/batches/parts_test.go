package batches

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func TestTheItemsOfListsLieFlatInTheBatch(t *testing.T) {
	f := corpus(t, 4000, 5000, 3000)
	f.WriteLines("lists.jsonl", `{"key": "two", "clips": ["u1.flac", "u0.flac"]}`, `{"key": "none", "clips": []}`, `{"key": "one", "clips": ["u2.flac"]}`)
	const stages = "mode: valid\nbatch: {size: %d, sort: none}\nstages: [resample: {rate: 8000, value: %s}, fbank: {from: %[2]s}]\n"
	alone := f.Open(fmt.Sprintf(stages+"data: data.list", 3, "audio")).Batches(0)[0]
	const lists = stages + "data: {path: lists.jsonl, columns: {audio: none}, keep: {clips: audio_list}}"
	b := f.Open(fmt.Sprintf(lists, 3, "clips")).Batches(0)[0]
	for item, row := range []int{1, 0, 2} {
		if !slices.Equal(jobtest.Rows[float32](t, b, "features")[item], jobtest.Rows[float32](t, alone, "features")[row]) {
			t.Errorf("item %d has other features than u%d alone", item, row)
		}
	}
	for name, want := range map[string][]int64{"feature_rows": {0, 0, 2}, "clips_rows": {0, 0, 2}, "clips_lengths": {2500, 2000, 1500}, "feature_lengths": {29, 23, 17}} {
		if got := slices.Concat(jobtest.Rows[int64](t, b, name)...); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if empty := f.Open(fmt.Sprintf(lists, 1, "clips")).Batches(0)[1]; empty.Tensor("features").Shape[0] != 0 || empty.Keys()[0] != "none" {
		t.Errorf("a batch of %v has features of %v", empty.Keys(), empty.Tensor("features").Shape)
	}
}

func TestABadPartIsNamedByColumnAndKey(t *testing.T) {
	f := corpus(t, 16000, 16001, 16002, 17000)
	f.WriteLines("pairs.csv", "id,audio,clean", "good,u0.flac,u1.flac", "damaged,u0.flac,u2.flac", "longer,u0.flac,u3.flac")
	content, err := os.ReadFile(f.Path + "/u2.flac")
	if err != nil {
		t.Fatal(err)
	}
	copy(content[len(content)/2:], strings.Repeat("damage", 100))
	f.Write("u2.flac", content)
	run := f.Open("{data: {path: pairs.csv, keep: {clean: audio}}, batch: {size: 3}}")
	if listed := run.Unreadable(2); len(listed) != 1 || !strings.Contains(listed[0], `"longer": its audio lasts 1 s, but its clean 1.0625 s`) {
		t.Errorf("the unreadable rows are %q", listed)
	}
	b := run.Batches(0)[0]
	if len(b.BadRows) != 1 || b.BadRows[0].Key != "damaged" || !strings.HasPrefix(b.BadRows[0].Reason, "its clean: ") {
		t.Errorf("the bad rows are %v", b.BadRows)
	}
}

func TestTheRateOfAColumnCountsInTheDigest(t *testing.T) {
	f := corpus(t, 16000)
	f.WriteLines("data.list", `{"key": "u0", "wav": "u0.flac", "km": [1, 2, 3, 4]}`)
	digests := map[string]bool{}
	for _, options := range []string{"", ", rate: 4", ", rate: 4.5", ", rate: 4, aligned: false"} {
		digests[f.Open("{data: {path: data.list, keep: {km: {type: integers"+options+"}}}, batch: {size: 1}}").Summary().Digest] = true
	}
	if len(digests) != 4 {
		t.Errorf("four jobs have %d digests", len(digests))
	}
}

// A countingWriter adds the bytes of a response to a sum.
type countingWriter struct {
	http.ResponseWriter
	sum *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.sum.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func TestOnlyTheStretchOfAStoredArrayIsRequested(t *testing.T) {
	const frames, width = 100_000, 20
	f := jobtest.NewFolder(t)
	values := make([]float32, frames*width)
	for i := range values {
		values[i] = float32(i / width)
	}
	f.WriteFloats("mel.npy", values, frames, width)
	var sent atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(countingWriter{w, &sent}, r, f.Path+"/mel.npy")
	}))
	defer server.Close()
	f.WriteLines("data.list", fmt.Sprintf(`{"key": "a", "mel": "%s/mel.npy"}`, server.URL))
	run := f.Open("{data: {path: data.list, columns: {audio: none}, keep: {mel: {type: floats, rate: 100}}}, stages: [chunk: {seconds: 1, start: start}], batch: {size: 1}}")
	sent.Store(0)
	b := run.Batches(0)[0]
	start, mel := int(jobtest.Rows[int64](t, b, "start")[0][0]), jobtest.Rows[float32](t, b, "mel")[0]
	if !slices.Equal(mel, values[start*width:][:100*width]) || sent.Load() > 4*frames*width/10 {
		t.Errorf("the chunk from frame %d starts with %g, and took %d bytes", start, mel[0], sent.Load())
	}
}

func TestAnAutomaticTableNumbersAllRowsOfAllEntries(t *testing.T) {
	f := corpus(t, 800)
	row := func(key, label string) string {
		return fmt.Sprintf(`{"key": %q, "wav": "u0.flac", "label": %q}`, key, label)
	}
	f.WriteLines("one.list", row("a", "é"), row("b", "Z"), `{"key": "c", "wav": "u0.flac"}`)
	f.WriteLines("two.list", row("d", "z"), row("e", "dropped"))
	run := f.Open(`{data: [{path: one.list, keep: [label]}, {path: two.list, keep: [label]}], filter: {where: {label: {not: [dropped]}}},
		text: {from: label, units: whole, table: auto}, batch: {size: 4, shuffle: false, sort: none}}`)
	b := run.Batches(0)[0]
	if ids := slices.Concat(jobtest.Rows[int64](t, b, "tokens")...); !slices.Equal(ids, []int64{3, 0, 2}) || run.Summary().VocabSize != 4 || b.Totals.Tokens != 3 {
		t.Errorf("%v have the ids %v of %d", b.Keys(), ids, run.Summary().VocabSize)
	}
}

func TestAnAutomaticTableTakesEveryUnitButPieces(t *testing.T) {
	f := corpus(t, 800)
	f.WriteLines("data.list", `{"key": "a", "wav": "u0.flac", "txt": "ba a"}`)
	jobWith := func(options string) string {
		return "{data: data.list, text: {table: auto, " + options + "}, batch: {size: 1}}"
	}
	for options, want := range map[string][]int64{
		"":             {2, 1, 0, 1},
		"space: _":     {2, 1, 0, 1},
		"units: words": {1, 0},
		"separator: b": {0, 1},
		"units: whole": {0},
	} {
		if got := jobtest.Rows[int64](t, f.Open(jobWith(options)).Batches(0)[0], "tokens")[0]; !slices.Equal(got, want) {
			t.Errorf("with %q the ids are %v, want %v", options, got, want)
		}
	}
	f.Refuses(jobWith("tokenizer: any.model"), "a tokenizer has its own ids")
}

func TestATranscriptIsNoticedUnderAnotherName(t *testing.T) {
	f := corpus(t, 16000)
	f.WriteLines("data.list", `{"key": "u0", "wav": "u0.flac", "sentence": "hello"}`)
	f.Refuses("{data: {path: data.list, keep: {said: {from: sentence}}}, stages: [windows: {seconds: 0.5}], batch: {size: 1}}", "the field said", "keep_text")
	f.Refuses("{data: data.list, stages: [copy: {from: text, to: said}, chunk: {seconds: 0.5}], batch: {size: 1}}", "the field said", "keep_text")
}

func TestAStageChangesAudioOnceBesideAList(t *testing.T) {
	f := corpus(t, 4000, 6000)
	f.WriteLines("lists.jsonl", `{"key": "a", "wav": "u0.flac", "clips": ["u1.flac", "u0.flac", "u1.flac"]}`, `{"key": "b", "wav": "u0.flac", "clips": []}`)
	b := f.Open(`{data: {path: lists.jsonl, keep: {clips: audio_list}}, batch: {size: 2, shuffle: false, sort: none},
		stages: [resample: {rate: 8000, value: [audio, clips]}, speed: {factors: [0.5], value: [clips, audio]}]}`).Batches(0)[0]
	for name, want := range map[string][]int64{"audio_lengths": {4000, 4000}, "clips_lengths": {6000, 4000, 6000}} {
		if got := slices.Concat(jobtest.Rows[int64](t, b, name)...); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
}

func TestTheTurnsOfAnotherRecordingAreNotTaken(t *testing.T) {
	f := corpus(t, 16000, 16000)
	f.WriteSpeech("u0.far.flac", 16000, 16000)
	f.WriteLines("one.rttm", "SPEAKER u0 1 0 0.5 <NA> <NA> a <NA> <NA>")
	f.WriteLines("data.csv", "id,audio,turns", "a,u0.flac,one.rttm", "b,u1.flac,one.rttm", "c,u0.far.flac,one.rttm")
	run := f.Open("{data: {path: data.csv, keep: {turns: segments}}, stages: [activity: {from: turns}], batch: {size: 3}}")
	if listed := run.Unreadable(3); len(listed) != 1 || !strings.Contains(listed[0], `"b"`) || !strings.Contains(listed[0], `only the segments of "u0"`) {
		t.Errorf("the unreadable rows are %q", listed)
	}
}
