package recipe_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/recipe"
)

func TestFaultsOfTheDataAreMendedWithTheRecipesOwnKeys(t *testing.T) {
	f := jobtest.NewFolder(t)
	cut := func(rate int) string {
		f.WriteSpeech(fmt.Sprint(rate, ".wav"), rate, 2*rate)
		return fmt.Sprintf(`{"type": "MonoCut", "id": "c%d", "start": 0, "duration": 2, "channel": 0, `+
			`"supervisions": [{"id": "s", "recording_id": "r", "start": 0, "duration": 2, "channel": 0, "text": "a"}], `+
			`"recording": {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "%[1]d.wav"}], "sampling_rate": %[1]d, "num_samples": %d, "duration": 2}}`, rate, 2*rate)
	}
	f.WriteLines("one.jsonl", cut(16000))
	f.WriteLines("mixed.jsonl", cut(16000), cut(8000))
	const icefall = "recipe: icefall\nmode: %s\ndata: %s\nconfig: {on_the_fly_feats: true, enable_musan: false, max_duration: %d}"
	f.Refuses(fmt.Sprintf(icefall, "train", "one.jsonl", 1), "a batch holds 1 s: raise max_duration, or lower max_utt_duration")
	f.Refuses(fmt.Sprintf(icefall, "valid", "one.jsonl", 1), "a batch holds 1 s: raise max_duration, or remove it")
	f.Refuses(fmt.Sprintf(icefall, "valid", "mixed.jsonl", 9), "Hz: convert the files to one rate")

	// It is the coordinator that meets these faults.
	j, err := recipe.Load(f.Write("job.yaml", fmt.Appendf(nil, icefall, "train", "one.jsonl", 1)), os.ReadFile)
	if err != nil {
		t.Fatal(err)
	}
	sent, err := job.Decode(j.Encode())
	if err != nil || sent.Mends() != j.Mends() {
		t.Errorf("the mends did not travel with the job: %v", err)
	}
}
