package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

func TestAKeyIsWhereItsCommandShowsIt(t *testing.T) {
	spokenCorpus(t).WriteLines("job.yaml", "{data: list.jsonl, cycle: 3, stages: [speed], batch: {size: 4, sort: none, sort_rows: audio}}")
	for _, key := range []string{"u0", "u4", "u9"} {
		said := document(succeed(t, "inspect job.yaml --epoch 5 --world-size 2 --accumulate 2 --key "+key))
		rows, commands := said.all(`epoch 5, step \d+, rank \d, row (\d)`), said.all(`speechfeed inspect (.*)`)
		if len(rows) != 3 || len(commands) != 3 {
			t.Fatalf("got\n%s", said)
		}
		for i, line := range commands {
			row, _ := strconv.Atoi(rows[i])
			if dumpOne(t, line).keys[row] != key || inspected(t, line).all(keyPattern)[row] != key {
				t.Errorf("%s is not in row %d of %s", key, row, line)
			}
		}
	}
}

func TestAKeysCommandKeepsTheInterpreter(t *testing.T) {
	spokenCorpus(t).WriteLines("job.yaml", "{data: list.jsonl, batch: {size: 4}}")
	said := succeed(t, "inspect job.yaml --python venv/bin/python --key u0")
	jobtest.RequireError(t, errors.New(said), "speechfeed inspect job.yaml --python=venv/bin/python --step=")
}

func TestAKeyThatIsNotUsedHasItsReason(t *testing.T) {
	f := spokenCorpus(t)
	f.Write("audio/u5.flac", nil)
	const inOrder = "batch: {size: 4, shuffle: false, sort: none"
	for _, tt := range []struct{ key, job, want string }{
		{"u0", "filter: {min_seconds: 0.3}, batch: {size: 1}", "below filter.min_seconds (0.25 s as stored)"},
		{"u0", "filter: {max_tokens: 10}, batch: {size: 1}, " + spelt, "above filter.max_tokens (0.25 s as stored, 11 tokens)"},
		{"u9", "filter: {max_frames: 50}, batch: {size: 1}, stages: [fbank]", "above filter.max_frames (0.53125 s as stored, 51 frames)"},
		{"u5", "batch: {size: 1}", "list.jsonl:6: utterance \"u5\"\n  left out of epoch 0: unreadable: "},
		{"u9", "world_size: 2, " + inOrder + ", last: drop}", "batch.last: drop"},
		{"u9", inOrder + ", drop_short: true}", "batch.drop_short"},
		{"u1", inOrder + "}, skip: [u1]", "step 0, rank 0, row 1: masked by skip"},
	} {
		f.WriteLines("job.yaml", "{data: list.jsonl, "+tt.job+"}")
		jobtest.RequireError(t, errors.New(succeed(t, "inspect job.yaml --key "+tt.key)), tt.want)
	}

	state := plan.Start(f.Open("{data: list.jsonl, "+inOrder+"}}").Summary().Digest, 0).Advance(plan.Layout{})
	saved, _ := json.Marshal(state)
	f.Write("state.json", saved)
	jobtest.RequireError(t, errors.New(succeed(t, "inspect job.yaml --state state.json --key u1")), "taken before step 1")
}

func TestAMixSaysWhichKeysItDidNotDraw(t *testing.T) {
	f := cliCorpus(t)
	f.WriteSpeech("more/m.wav", 16000, 4000)
	run := f.Open("{data: [{path: audio, weight: 1}, {path: more, weight: 1}], batch: {size: 2}}")
	delivered, undrawn := jobtest.ValidKeys(t, run.Batches(0)), 0
	for _, key := range []string{"m", "u0", "u1", "u2", "u3", "u4", "u5", "u6", "u7", "u8", "u9"} {
		said := succeed(t, "inspect job.yaml --key "+key)
		uses := len(slices.DeleteFunc(slices.Clone(delivered), func(other string) bool { return other != key }))
		if strings.Count(said, "epoch 0, step") != uses || strings.Contains(said, "not drawn by the mix") != (uses == 0) {
			t.Errorf("%s is delivered %d times, but:\n%s", key, uses, said)
		}
		undrawn += strings.Count(said, "not drawn")
	}
	if undrawn == 0 {
		t.Error("the mix drew every key")
	}
	jobtest.RequireError(t, errors.New(succeed(t, "plan job.yaml")), "mix", f.Path+"/more")
}

func TestAnUnknownKeyGetsTheNearest(t *testing.T) {
	f := cliCorpus(t)
	f.WriteSpeech("audio/speaker/first-take.wav", 16000, 4000)
	f.WriteLines("job.yaml", "{data: audio, batch: {size: 4}}")
	for slip, want := range map[string]string{"U7": "u7", "u3.flac": "u3", "first-take": "speaker/first-take", "speaker/frist-take": "speaker/first-take"} {
		_, err := command(t, "inspect job.yaml --key "+slip)
		jobtest.RequireError(t, err, fmt.Sprintf("the nearest are [%q", want))
	}
}

func TestAPrintedPathIsOneWordToAShell(t *testing.T) {
	for _, path := range []string{"job.yaml", "my jobs/it's $HOME; `x` *.yaml", ""} {
		if got, err := exec.Command("sh", "-c", "printf '[%s]' "+shellWord(path)).Output(); err != nil || string(got) != "["+path+"]" {
			t.Errorf("%q arrives as %s, %v", path, got, err)
		}
	}
}
