package featurize

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// checked fits stages, written as "name {options}" and parted by semicolons, and fields to a corpus of many columns.
func checked(t *testing.T, train bool, stages, fields string, only ...string) (*Collator, error) {
	t.Helper()
	options := Options{Inputs: []Column{{Name: audioValue, Kind: Audio}, {Name: "stored", Kind: Frames}}, Train: train, ReadFile: func(path string) ([]byte, error) { return []byte(tokenizeFiles[path]), nil }}
	for _, name := range []string{"text", "sentence", "normalizedText", "said", "col3", "speaker", "sentence_id", "num_words"} {
		options.Inputs = append(options.Inputs, Column{Name: name, Kind: Text})
	}
	for line := range strings.FieldsFuncSeq(strings.TrimSpace(stages), func(r rune) bool { return r == ';' }) {
		name, written, _ := strings.Cut(strings.TrimSpace(line), " ")
		stage := StageSpec{Name: name}
		if err := yaml.Unmarshal([]byte(written), &stage.Options); err != nil {
			t.Fatal(err)
		}
		options.Stages = append(options.Stages, stage)
	}
	collate := CollateOptions{Only: only, Transcripts: []string{"col3"}}
	for entry := range strings.SplitSeq(fields, ";") {
		var field Field
		if err := yaml.Unmarshal([]byte("{name: "+entry+"}"), &field); err != nil {
			t.Fatal(err)
		}
		collate.Fields = append(collate.Fields, field)
	}
	c, err := signalPipeline(t, options).Collator(collate)
	if err != nil {
		return nil, err
	}
	return c, c.CheckStages()
}

// A checkCase wants an error with a phrase, or none if that is empty.
type checkCase struct{ stages, fields, want string }

func runCheckCases(t *testing.T, cases []checkCase) {
	t.Helper()
	for _, c := range cases {
		if _, err := checked(t, true, c.stages, c.fields); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s, delivering %s: error = %v, want %q", c.stages, c.fields, err, c.want)
		}
	}
}

func TestACutIsRefusedBesideAWholeTranscript(t *testing.T) {
	const chunk = "chunk {seconds: 1}; "
	runCheckCases(t, []checkCase{
		{chunk, "audio; text", "the stage chunk cuts the audio, but not its text, which the field text delivers whole"},
		{chunk + "fbank", "features; words, from: sentence", "the field words"},
		{chunk, "audio; col3", "the field col3"},
		{chunk, "audio; normalizedText", "keep_text"},
		{chunk + "tokenize {from: said, to: ids, table: [a]}", "audio; ids", "the field ids"},
		{chunk + "tokenize {units: ids}", "audio; tokens", "the field tokens"},
		{"mel; clip {frames: 8}; tokenize {table: [a]}", "features; tokens", "the stage clip cuts"},
		{"trim {margin: 1}", "audio; text", "the stage trim cuts"},
		{"speed {keep_length: true}", "audio; text", "remove keep_length"},
		{"", "audio, take: cropped; text", "take: cropped in the field audio"},
		{"fbank; tokenize {table: [a]}", "features, take: cropped; tokens", "take: cropped in the field features"},
		{"tokenize {table: [a]}", "audio; tokens, take: cropped", "take: cropped in the field tokens"},

		{"partner {to: p, with: [text]}; chunk {value: p, seconds: 1}", "p; p_text", "the field p_text"},
		{"partner {to: p, with: [text]}; add {from: p}; " + chunk, "mixture; p_text", "the field p_text"},

		{"partner {to: p}; chunk {value: p, seconds: 1}", "p; audio; text", ""},
		{"partner {to: p, with: [text]}; " + chunk, "p; audio; p_text", ""},
		{chunk, "audio; speaker; sentence_id; num_words", ""},
		{chunk + "tokenize {from: speaker, units: whole, table: [a]}", "audio; tokens", ""},
		{chunk + "tokenize {units: whole, table: [a]}; language", "audio; tokens; language", ""},
		{"chunk {seconds: 1, keep_text: true}", "audio; text", ""},
		{"mel; clip {frames: 8, keep_text: true}", "features; text", ""},
		{"", "audio, take: cropped, keep_text: true; text", ""},
		{"tokenize {table: [a]}", "tokens, take: cropped", ""},
		{"pad_to_hop {margin: 9}; trim {margin: 9}", "audio; text", ""},
		{"speed {keep_length: true, factors: [1.1]}; fbank; spec_trim", "features; text", ""},
	})
	if _, err := checked(t, false, "mel; clip {frames: 8}", "features; text"); err != nil {
		t.Errorf("outside training a clip is the whole utterance, but: %v", err)
	}
}

func TestPadOrTrimRefusesOnlyTheRowsThatItCuts(t *testing.T) {
	for _, tt := range []struct {
		options, fields string
		samples         int
		refused         bool
	}{
		{"", "features; text", 16000, false},
		{"", "features; text", 16001, true},
		{"", "features", 16001, false},
		{"keep_text: true", "features; text", 16001, false},
	} {
		c, err := checked(t, true, "whisper {pad_or_trim: true, max_duration: 1, "+tt.options+"}", tt.fields)
		if err != nil {
			t.Fatal(err)
		}
		r := c.pipeline.NewRow()
		r.Values[0].Shape = Shape{Length: tt.samples, Width: 1, Rate: 16000}
		if err := c.pipeline.Predict(r); (err != nil) != tt.refused || tt.refused && !strings.Contains(err.Error(), "not its text") {
			t.Errorf("%+v: error = %v", tt, err)
		}
	}
}

func TestAStageWhoseWorkIsLostIsRefused(t *testing.T) {
	runCheckCases(t, []checkCase{
		{"fbank; gain", "features", "the stage gain comes too late to change any field, as fbank has already read the audio"},
		{"fbank; resample", "features", "resample comes too late"},
		{"fbank; chunk {seconds: 1, value: audio}", "features", "chunk comes too late"},
		{"fbank; chunk {seconds: 1}", "features", ""},
		{"fbank; speed", "features; audio", "but not that of the field features"},
		{"copy {to: clean}; fbank; gain", "features; clean", "gain comes too late"},
		{"fbank; trim {margin: 1}", "features", "trim comes too late"},
		{"mel; clip {frames: 8, features: ''}", "features", "clip comes too late"},
		{"resample", "stored", "resample comes too late to change any field, as the data has stored"},
		{"fbank; spec_aug; mfcc", "features", "fbank changes no field, as a later stage replaces the features"},
		{"fbank; spec_aug", "audio", "spec_aug changes no field, as none is made from the features"},

		{"gain; fbank; spec_aug", "features", ""},
		{"fbank; gain", "features; audio", ""},
		{"fbank {to: clean}; gain; fbank", "clean; features", ""},
		{"fbank; tokenize {table: [a]}", "audio", ""},
	})
	for stages, late := range map[string]bool{"fbank; trim {to: wav}": false, "trim {to: wav}; fbank; gain": true} {
		if _, err := checked(t, true, stages, "features; audio; wav", "features"); (err != nil) != late {
			t.Errorf("%s, delivering only the features: error = %v", stages, err)
		}
	}
}

func TestWhispersTimesAreRefusedUnderSpeed(t *testing.T) {
	const timed = "; tokenize {tokenizer: whisper.json, whisper: {language: en, timestamps: true}}"
	runCheckCases(t, []checkCase{
		{"speed; whisper" + timed, "features; tokens", "speed moves the speech away from the times"},
		{"speed {factors: [1]}; whisper" + timed, "features; tokens", ""},
		{"speed; whisper; tokenize {tokenizer: whisper.json, whisper: {language: en}}", "features; tokens", ""},
	})
}

func TestFloat16ThatMustOverflowIsRefused(t *testing.T) {
	const half = "features, type: float16"
	runCheckCases(t, []checkCase{
		{"fbank {use_log: false}", half, "the stage fbank makes larger numbers with use_log: false"},
		{"fbank {use_log: false, use_power: false}; subsample", half, "float16"},
		{"fbank; edge_frames {last: -1e9}", half, "edge_frames"},
		{"fbank", half + ", pad: -1e9", "pad: -1e+09 is too large for float16"},
		{"", "audio, type: float16, sample_scale: 8388608", "sample_scale"},

		{"fbank {use_log: false, scale: 1}", half, ""},
		{"fbank {use_log: false}; standardize {value: features}", half, ""},
		{"fbank {use_log: false}", "features, type: bfloat16", ""},
		{"fbank", half + ", pad: -.inf", ""},
		{"", "audio, type: float16, sample_scale: 32768", ""},
	})
}

func TestCollatorNamesItsTokensAndCrops(t *testing.T) {
	c, err := checked(t, true, "fbank; tokenize {table: [a]}; tokenize {to: ids, table: [a]}; tokenize {from: speaker, to: who, units: whole, table: [a]}",
		"audio, take: cropped, keep_text: true; features; labels, from: ids; who")
	if err != nil {
		t.Fatal(err)
	}
	ids, _ := c.pipeline.Index("ids")
	features, _ := c.pipeline.Index(featuresValue)
	if !slices.Equal(c.Tokens(), []int{ids}) || !c.Crops(0) || c.Crops(features) {
		t.Errorf("the tokens are %v, want %d; audio is cropped: %t, features: %t", c.Tokens(), ids, c.Crops(0), c.Crops(features))
	}
}

func TestLongestIsTheMostThatAnyDrawGives(t *testing.T) {
	for _, stages := range [][]string{{"speed"}, {"speed {range: [0.8, 0.80001]}"}, {"speed", "fbank", "spec_trim {max_frames: 3}"}, {"fbank", "spec_trim"}} {
		p, err := pipelineOf(t, stages...)
		if err != nil {
			t.Fatal(err)
		}
		r := p.NewRow()
		length := func() int {
			r.Values[0].Shape = Shape{Length: 4001, Width: 1, Rate: 16000}
			if err := p.PredictSignals(r); err != nil {
				t.Fatal(err)
			}
			return r.Values[len(r.Values)-1].Length
		}
		most := 0
		for r.Epoch = range 200 {
			most = max(most, length())
		}
		r.Longest = true
		if got := length(); got != most {
			t.Errorf("%q: the longest is %d, but the draws give up to %d", stages, got, most)
		}
	}
}

func TestEssenceLeavesOutOnlyWhatRefusesAJob(t *testing.T) {
	for name, want := range map[string]string{"chunk": "allow_unknown keep_text to", "clip": "allow_unknown to", "tokenize": "keep_text to"} {
		stage := StageSpec{Name: name, Options: map[string]any{"keep_text": true, "allow_unknown": true, "to": "x"}}
		if got := strings.Join(slices.Sorted(maps.Keys(stage.Essence().Options)), " "); got != want || len(stage.Options) != 3 {
			t.Errorf("%s keeps %q of %v, want %q", name, got, stage.Options, want)
		}
	}
}
