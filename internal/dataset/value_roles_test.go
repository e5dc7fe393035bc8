package dataset_test

import (
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func labelledPair(t *testing.T) *jobtest.Folder {
	t.Helper()
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.wav", 8000, 100)
	f.WriteLines("list", "id,wav,text,speaker", "a,a.wav,xxx,s", "b,a.wav,xxx,s")
	return f
}

func TestAMisspeltColumnIsRefused(t *testing.T) {
	f := labelledPair(t)
	f.Refuses("{data: list, batch: {size: 2, group_by: speeker}}", "batch.group_by", `did you mean "speaker"?`)
	f.Refuses("{data: list, filter: {seconds_from: adio}, batch: {size: 2}}", "filter.seconds_from", `did you mean "audio"?`)
}

func TestMaxElementsCountsTheTokens(t *testing.T) {
	for budget, want := range map[string]int{"205": 2, "206": 1} {
		if got := len(labelledPair(t).Open("{data: list, text: {table: [x]}, batch: {max_elements: " + budget + "}}").Batches(0)); got != want {
			t.Errorf("%s elements give %d batches, want %d", budget, got, want)
		}
	}
}

func TestABucketBoundsTheTokensASecondOfAudioAndOfFeatures(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.wav", 8000, 8000)
	f.WriteFloats("a.npy", make([]float32, 100), 100, 1)
	f.WriteLines("list", "id,wav,text,features", "sparse,a.wav,xx,a.npy", "dense,a.wav,xxxx,a.npy")
	for _, data := range []string{"list", "{path: list, columns: {audio: none}, keep: {features: {type: floats, rate: 100}}}"} {
		run := f.Open("{data: " + data + ", text: {table: [x]}, batch: {buckets: [{max_seconds: 2, size: 2, max_tokens_per_second: 3}]}}")
		if got := jobtest.ValidKeys(t, run.Batches(0)); !slices.Equal(got, []string{"sparse"}) {
			t.Errorf("%s gives %q, want only the sparse one", data, got)
		}
	}
}
