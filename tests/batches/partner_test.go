package batches

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

// speakers writes data.list with a row for each of the given keys, whose first letter is the speaker and whose second is the session.
func speakers(t *testing.T, keys ...string) *jobtest.Folder {
	t.Helper()
	f := jobtest.NewFolder(t)
	var lines []string
	for i, key := range keys {
		f.WriteSpeech(key+".wav", 8000, 400+40*i)
		lines = append(lines, fmt.Sprintf(`{"key": %q, "wav": "%[1]s.wav", "txt": %[1]q, "speaker": %q, "session": %q}`, key, strings.Trim(key[:1], "_"), key[1:2]))
	}
	f.WriteLines("data.list", lines...)
	return f
}

const speakersData = "data: {path: data.list, keep: [speaker, session]}\n"

func TestEachCandidateIsAnEquallyLikelyPartner(t *testing.T) {
	const turns = 600
	keys := []string{"ax1", "bx1", "ay1", "ax2", "cx1", "by1", "_x1"}
	f := speakers(t, keys...)
	for options, fits := range map[string]func(a, b string) bool{
		"":                                func(a, b string) bool { return a != b },
		", same: speaker":                 func(a, b string) bool { return a != b && a[0] == b[0] },
		", other: speaker":                func(a, b string) bool { return a[0] != b[0] && a[0] != '_' && b[0] != '_' },
		", same: speaker, other: session": func(a, b string) bool { return a[0] == b[0] && a[1] != b[1] },
	} {
		drawn := map[[2]string]float64{}
		for _, b := range f.Open(fmt.Sprintf("%scycle: %d\nstages: [partner: {to: p%s}]\nbatch: {size: 7}\nfields: [p_keys]", speakersData, turns, options)).Batches(0) {
			for i, key := range b.Keys() {
				drawn[[2]string{key, b.Strings["p_keys"][i]}]++
			}
		}
		for _, a := range keys {
			candidates := slices.DeleteFunc(slices.Clone(keys), func(b string) bool { return !fits(a, b) })
			for _, b := range keys {
				var want float64
				if slices.Contains(candidates, b) {
					want = turns / float64(len(candidates))
				}
				if got := drawn[[2]string{a, b}]; math.Abs(got-want) > 4.5*math.Sqrt(want) {
					t.Errorf("with %q, %s drew %s %g times, want about %.0f", options, a, b, got, want)
				}
			}
		}
	}
}

func TestAPartnerBringsItsOwnAudioAndText(t *testing.T) {
	f := speakers(t, "ax1", "ax2", "ax3", "bx1")
	const resampled = speakersData + "mode: valid\nbatch: {size: 3}\nstages: [resample: {rate: 16000}"
	stored := audioRows(t, f.Open(resampled+"]").Batches(0))
	run := f.Open(resampled + ", partner: {to: prompt, same: speaker, with: [text]}, tokenize: {from: prompt_text, table: [a, x, '1', '2', '3']}]")
	b := run.Batches(0)[0]
	for i, key := range b.Strings["prompt_keys"] {
		prompt := jobtest.Rows[float32](t, b, "prompt")[i][:jobtest.Rows[int64](t, b, "prompt_lengths")[i][0]]
		tokens := jobtest.Rows[int64](t, b, "tokens")[i]
		if !slices.Equal(prompt, stored[key]) || b.Strings["prompt_text"][i] != key || tokens[2] != int64(key[2]-'1')+2 {
			t.Errorf("the partner %s of %s has other audio, the text %q or the tokens %v", key, b.Keys()[i], b.Strings["prompt_text"][i], tokens)
		}
	}
	if len(b.Keys()) != 3 || !slices.Equal(b.Strings["prompt_keys"], run.Batches(5)[0].Strings["prompt_keys"]) || len(run.Summary().Warnings) > 0 {
		t.Errorf("evaluation has %v, other partners in a later epoch, or the warnings %q", b.Keys(), run.Summary().Warnings)
	}
}

func TestARowWhosePartnerIsSkippedIsNotValid(t *testing.T) {
	f := speakers(t, "ax1", "ax2", "bx1", "bx2")
	keys := jobtest.ValidKeys(t, f.Open(speakersData+"skip: [ax2]\nstages: [partner: {to: p, same: speaker}]\nbatch: {size: 4}").Batches(0))
	slices.Sort(keys)
	if !slices.Equal(keys, []string{"bx1", "bx2"}) {
		t.Errorf("the valid rows are %v", keys)
	}
}

func TestABudgetHoldsForMixturesInEveryEpoch(t *testing.T) {
	f := speakers(t, "ax1", "bx1", "ax2", "bx2", "ax3", "bx3", "ax4", "bx4")
	const job = speakersData + "stages: [partner: {to: s2, other: speaker}, add: {from: s2}]\nbatch: {max_seconds: %g}"
	run := f.Open(fmt.Sprintf(job, 0.2))
	for epoch := range 20 {
		for _, b := range run.Batches(epoch) {
			if shape := b.Tensor("mixture").Shape; shape[0]*shape[1] > 1600 {
				t.Fatalf("epoch %d has mixtures of %v", epoch, shape)
			}
		}
	}
}
