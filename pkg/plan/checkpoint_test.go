package plan_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

func wantSaved(t *testing.T, c plan.Checkpoint, want string) {
	t.Helper()
	if got, err := json.Marshal(c); err != nil || string(got) != want {
		t.Errorf("saved as %s (%v), want %s", got, err, want)
	}
}

func TestCheckpointCountsAndMergesSteps(t *testing.T) {
	const head = `{"format":1,"plan_version":1,"digest":"job",`
	eight, fourTwice := plan.Layout{WorldSize: 8}, plan.Layout{WorldSize: 4, Accumulate: 2}
	first := plan.Checkpoint{Digest: "job", Epoch: 2}.Advance(eight)
	inside := first.Advance(fourTwice)
	later := inside.Advance(fourTwice).Advance(plan.Layout{WorldSize: 3})

	wantSaved(t, first, head+`"epoch":2,"segments":[{"batches":8,"steps":1}],"micro_step":0}`)
	wantSaved(t, inside, head+`"epoch":2,"segments":[{"batches":8,"steps":1}],"micro_step":1,"layout":{"world_size":4,"accumulate":2}}`)
	wantSaved(t, later, head+`"epoch":2,"segments":[{"batches":8,"steps":2},{"batches":3,"steps":1}],"micro_step":0}`)
	wantSaved(t, later.NextEpoch(), head+`"epoch":3,"micro_step":0}`)
}

func TestCheckpointRefusesBadValues(t *testing.T) {
	const current = `"format":1,"plan_version":1,`
	for fields, text := range map[string]string{
		`"format":2,"plan_version":1`:                                            "format 2",
		`"format":1,"plan_version":9`:                                            "plan version 9",
		`"segments":[{"batches":1,"steps":1}]`:                                   "format 0",
		`"epoch":-1`:                                                             "epoch is -1",
		`"digest":"` + strings.Repeat("a", 300) + `"`:                            "300 bytes",
		current + `"micro_step":-1`:                                              "micro-step is -1",
		current + `"micro_step":1`:                                               "micro-step is 1",
		current + `"layout":{"world_size":-2}`:                                   "world size is -2",
		current + `"segments":[{"batches":0,"steps":1}]`:                         "of 0 batches",
		current + `"segments":[{"batches":2,"steps":9223372036854775807}]`:       "segment 0",
		current + `"segments":[{"batches":2,"steps":1},{"batches":2,"steps":1}]`: "neighbouring",
		current + `"segments":[{}` + strings.Repeat(",{}", 4096) + `]`:           "4097 segments",
	} {
		var c plan.Checkpoint
		if err := json.Unmarshal([]byte("{"+fields+"}"), &c); err != nil {
			t.Fatal(err)
		}
		wantError(t, c.Validate(), text)
	}
}
