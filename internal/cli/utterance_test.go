package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func TestADumpedUtteranceIsItsRowOfTheEpoch(t *testing.T) {
	spokenCorpus(t).WriteLines("job.yaml", "data: list.jsonl", spelt, "batch: {size: 5}",
		"stages: [speed, noise: {data: [audio], probability: 1}, fbank: {dither: 1}, time_mask: {limit: 8}]")
	b := dumpOne(t, "job.yaml --epoch 3 --world-size 2 --rank 1 --step 0")
	for i, key := range b.keys {
		succeed(t, "dump job.yaml --epoch 3 --out one --key "+key)
		alone := parseDump(t, string(readDocument(t, "one")))
		if !slices.Equal(alone.keys, []string{key}) || alone.metadata["epoch"] != "3" || len(alone.rows["features"][0]) == 0 {
			t.Fatalf("for %s the dump has %v", key, alone.metadata)
		}
		for name, rows := range b.rows {
			if !bytes.HasPrefix(rows[i], alone.rows[name][0]) {
				t.Errorf("%s alone has other %s than in its batch", key, name)
			}
		}
	}
}

func TestAnUtteranceThatCannotBeMadeSaysWhy(t *testing.T) {
	f := spokenCorpus(t)
	f.Write("audio/u5.flac", nil)
	damaged := []byte(readDocument(t, "audio/u1.flac"))
	clear(damaged[len(damaged)/4:][:50])
	f.Write("audio/u1.flac", damaged)
	f.WriteLines("extra.jsonl", `{"key": "u3", "wav": "audio/u4.flac", "txt": "b"}`)
	f.WriteLines("job.yaml", "{data: [list.jsonl, extra.jsonl], max_errors: 5, skip: [u2], filter: {min_seconds: 0.26}, batch: {size: 4}}")
	for key, want := range map[string]string{
		"u0":  "left out of epoch 0: below filter.min_seconds (0.25 s as stored)",
		"u1":  `list.jsonl:2: utterance "u1" is damaged: `,
		"u2":  "skip list",
		"u3":  `different utterances have the key "u3"`,
		"u5":  `list.jsonl:6: utterance "u5": `,
		"u66": `the nearest are ["u6"`,
	} {
		for _, name := range []string{"dump", "inspect"} {
			_, err := command(t, name+" job.yaml --out one --key "+key)
			jobtest.RequireError(t, err, want)
		}
	}
	if _, err := os.Stat("one"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a file was written: %v", err)
	}

	var said bytes.Buffer
	if Run(t.Context(), []string{"inspect", "job.yaml", "--key", "u3 in extra.jsonl:1"}, &said, &said) != 0 {
		t.Fatal(&said)
	}
	readDocument(t, "epoch-0-key-u3.html").says(t, "One utterance in epoch 0", "audio/u4.flac", "extra.jsonl:1")
}

func TestAKeyCannotMoveItsPageOutOfTheFolder(t *testing.T) {
	f := cliCorpus(t)
	f.WriteLines("list.jsonl", `{"key": "../é/a*b", "wav": "audio/u0.flac"}`)
	f.WriteLines("job.yaml", "{data: list.jsonl, batch: {size: 4}}")
	jobtest.RequireError(t, errors.New(succeed(t, "inspect job.yaml --key ../é/a*b")), "step 0, rank 0, row 0", "1 of 1 row in")
	readDocument(t, "epoch-0-key-.._é_a_b.html").says(t, "../é/a*b")
}

func TestAPageHasAxes(t *testing.T) {
	f := cliCorpus(t)
	const labels = `<text[^>]*>([^<]*)`
	for stages, want := range map[string]string{
		"":      "[0 kHz 1 kHz 2 kHz 4 kHz 8 kHz 0 s 0.05 s 0.1 s 0.15 s 0.2 s 0.25 s 0 s 0.05 s 0.1 s 0.15 s 0.2 s 0.25 s]",
		"fbank": "[bin 0 bin 5 bin 10 bin 15 bin 20 0 s 0.05 s 0.1 s 0.15 s 0.2 s]",
	} {
		if stages != "" {
			stages += ": {bins: 23}"
		}
		f.WriteLines("job.yaml", "{data: audio, stages: ["+stages+"], batch: {size: 4}}")
		if got := fmt.Sprint(inspected(t, "job.yaml --key u0").all(labels)); got != want {
			t.Errorf("with the stages %q the labels are %s", stages, got)
		}
	}
}

func TestAPageFlagsUnknownTokens(t *testing.T) {
	f := cliCorpus(t)
	f.WriteLines("list.jsonl", `{"key": "a", "wav": "audio/u0.flac", "txt": "abab"}`, `{"key": "b", "wav": "audio/u1.flac", "txt": "?"}`)
	for _, table := range []string{"table: [<unk>, a, b]", "table: [a, b], unknown: drop, allow_empty: true"} {
		f.WriteLines("job.yaml", "{data: list.jsonl, text: {"+table+"}, batch: {size: 2, shuffle: false, sort: none}}")
		shown := inspected(t, "job.yaml --step 0")
		shown.says(t, "Unknown tokens in 1 row row 1: ")
		shown.rows()[1].says(t, "the vocabulary lacks 1 of its 1 token.")
		if flags := shown.rows()[0].all(`(class="flag)`); flags != nil {
			t.Errorf("%s: a row of known tokens is flagged", table)
		}
	}
}
