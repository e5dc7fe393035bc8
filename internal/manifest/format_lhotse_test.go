package manifest_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

// cutOf is the middle half of the second that twoVoices writes.
func cutOf(id, channel string, supervisions ...string) string {
	return fmt.Sprintf(`{"id": %q, "type": "MultiCut", "start": 0.25, "duration": 0.5, "channel": %s, "supervisions": [%s], %s}`,
		id, channel, strings.Join(supervisions, ", "), lhotseRecording)
}

func supervisions(text string, start, duration float64, channel string) string {
	return fmt.Sprintf(`{"id": "s", "start": %g, "duration": %g, "channel": %s, "text": %q}`, start, duration, channel, text)
}

func TestACutsTextIsThatOfItsAudio(t *testing.T) {
	for name, tt := range map[string]struct{ cut, want string }{
		"in order of time":           {cutOf("a", "0", supervisions("two", 0.25, 0.2, "0"), supervisions("one", 0, 0.2, "0")), "2000 [4000]one two"},
		"a rounded end":              {cutOf("a", "0", supervisions("one", -0.002, 0.504, "0")), "2000 [4000]one"},
		"the other side is not read": {cutOf("a", "1", supervisions("left", -1, 9, "0"), supervisions("right", 0, 0.5, "[1]")), "-2000 [4000]right"},
		"the supervised side":        {cutOf("a", "[0, 1]", supervisions("right", 0, 0.5, "1")), "-2000 [4000]right"},
		"the side that holds all":    {cutOf("a", "[0, 1]", supervisions("one", 0, 0.2, "[0, 1]"), supervisions("two", 0.2, 0.2, "1")), "-2000 [4000]one two"},
		"two sides are averaged":     {cutOf("a", "[0, 1]", supervisions("left", 0.2, 0.2, "0"), supervisions("right", 0, 0.2, "1")), "0 [4000]right left"},
		"numbers that JSON lacks":    {cutOf("a", "0", `{"text": "NaN \" Infinity", "custom": {"age": NaN, "snr": -Infinity}}`), `2000 [4000]NaN " Infinity`},
	} {
		f := twoVoices(t)
		f.WriteLines("cuts.jsonl", tt.cut)
		if got := outline(t, f.Open(onChannel("null")).Batches(0)[0]); !slices.Equal(got, []string{tt.want}) {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func onChannel(channel string) string {
	return strings.Replace(inOrder("cuts.jsonl"), "channel: 0", "channel: "+channel, 1)
}

func TestTheJobsChannelChoosesAMultiCutsAudioAndWithItItsText(t *testing.T) {
	f := twoVoices(t)
	f.WriteLines("cuts.jsonl", cutOf("call", "[0, 1]", supervisions("left", 0, 0.1, "0"), supervisions("right", 0.1, 0.1, "1"), supervisions("both", 0.2, 0.1, "[0, 1]")))
	requireRows(t, f, onChannel("0"), "2000 [4000]left both")
	requireRows(t, f, onChannel("1"), "-2000 [4000]right both")
	requireRows(t, f, onChannel("mix"), "0 [4000]left right both")

	f.WriteLines("cuts.jsonl", cutOf("a", "[0, 1]", supervisions("right", 0, 0.5, "1")))
	requireRows(t, f, onChannel("mix"), "0 [4000]right")
	f.Refuses(onChannel("0"), "another channel than [0], which the job's channel takes")
	audioOnly := f.Open("{data: cuts.jsonl, channel: 0, batch: {size: 1}}").Batches(0)[0]
	if got := jobtest.Rows[float32](t, audioOnly, "audio")[0][0] * 32768; got != 2000 {
		t.Errorf("a job without text starts at %g, which is not its channel's sample", got)
	}
}

func TestPaddingKeepsTheChannelThatTheSupervisionsName(t *testing.T) {
	f := twoVoices(t)
	mix := func(first, second string) string {
		return fmt.Sprintf(`{"id": "m", "type": "MixedCut", "tracks": [{"cut": %s}, {"cut": %s, "offset": 0.5}]}`, first, second)
	}
	const padding = `{"id": "p", "type": "PaddingCut", "duration": 0.5, "sampling_rate": 8000}`
	left, right := cutOf("a", "[0, 1]", supervisions("left", 0, 0.5, "0")), cutOf("a", "[0, 1]", supervisions("right", 0, 0.5, "1"))
	for cut, want := range map[string]string{
		mix(right, padding):              "-2000 [8000]right",
		mix(mix(left, padding), padding): "2000 [8000]left",
		mix(left, right):                 "0 [8000]left right",
	} {
		f.WriteLines("cuts.jsonl", cut)
		requireRows(t, f, onChannel("null"), want)
	}
	f.WriteLines("cuts.jsonl", mix(right, padding))
	requireRows(t, f, onChannel("mix"), "0 [8000]right")
}

func TestByFormatAppliesToTheFormatThatIsRecognised(t *testing.T) {
	f := twoVoices(t)
	f.WriteLines("cuts.jsonl", cutOf("a", "[0, 1]", supervisions("both", 0, 0.5, "[0, 1]")))
	with := func(keys string) string {
		return inOrder("{path: cuts.jsonl, set: {mic: 1}, by_format: {" + keys + "}}")
	}
	requireRows(t, f, with("lhotse: {channel_from: mic}"), "-2000 [4000]both")
	requireRows(t, f, strings.Replace(with("lhotse: {channel_from: mic}"), "mic: 1", "mic: average", 1), "0 [4000]both")
	requireRows(t, f, with("shar: {channel_from: mic}"), "2000 [4000]both")
	f.Refuses(with("lotse: {}"), `"lotse"`)
	f.Refuses(with("nemo: {use: audio}"), "by_format.nemo", `"use"`)
	f.Refuses(with("nemo: {from: {lang: language}}"), `the column "lang" is not kept`)
}

func TestACutThatItsTextDoesNotFitServesOnlyForAudio(t *testing.T) {
	for supervision, want := range map[string]string{
		supervisions("b", 0, 0.503, "0"):    `supervision "s" overhangs the cut`,
		supervisions("b", -0.003, 0.2, "0"): "from -0.003 s to 0.197 s of 0.5 s",
		supervisions("b", 0.6, 0.1, "0"):    "overhangs",
		supervisions("b", 0, 0.5, "1"):      "another channel",
	} {
		f := twoVoices(t)
		f.WriteLines("cuts.jsonl", cutOf("a", "0", supervisions("a", 0, 0.5, "0")), cutOf("b", "0", supervision))
		f.Refuses(inOrder("cuts.jsonl, max_errors: 0"), `cuts.jsonl:2: utterance "b"`, want)
		for fields, keys := range map[string][]string{"[audio, text]": {"a"}, "[audio]": {"a", "b"}} {
			run := f.Open("{data: cuts.jsonl, mode: test, max_errors: 1, batch: {size: 2, sort: none}, fields: " + fields + "}")
			if got := jobtest.ValidKeys(t, run.Batches(0)); !slices.Equal(got, keys) {
				t.Errorf("%s with the fields %s gives %q, want %q", supervision, fields, got, keys)
			}
		}
	}
}

func TestATextInACustomFieldIsTreatedAsTheUsualOne(t *testing.T) {
	translated := func(seconds float64) string {
		return fmt.Sprintf(`{"id": "s", "start": 0, "duration": %g, "custom": {"german": "eins"}}`, seconds)
	}
	f := twoVoices(t)
	f.WriteLines("cuts.jsonl", cutOf("a", "0", translated(0.5)), cutOf("b", "0", translated(0.9)))
	wantCells(t, f, "{path: cuts.jsonl, columns: {text: german}, keep: {supervisions: segments}}",
		map[string]string{"a.text": "eins", "a.supervisions": "[{0 0.5  eins}]", "b.text": "! overhangs the cut"})
}

func TestAMalformedCutIsDescribedInItsOwnWords(t *testing.T) {
	good := cutOf("a", "0", supervisions("a", 0, 0.5, "0"))
	for line, want := range map[string]string{
		strings.Replace(good, "0.25", "[0.25]", 1): `its field "start" is a list`,
		strings.Replace(good, `"file"`, "7", 1):    `type" is a number, but must be a string`,
		cutOf("a", "0", `"words"`):                 `"supervisions.0" is a string, but must be an object`,
		cutOf("a", "0", `{"start": "0,5"}`):        `a supervision's start is "0,5"`,
		cutOf("a", "0", `{"channel": "A"}`):        `a supervision's channel is "A"`,
		cutOf("", "0"):                             `no "id"`,
		good[:40]:                                  "not valid JSON",
	} {
		f := twoVoices(t)
		f.WriteLines("cuts.jsonl", cutOf("first", "0", supervisions("a", 0, 0.5, "0")), line)
		f.Refuses(inOrder("cuts.jsonl"), "cuts.jsonl:2: ", want)
	}
}

// tarOf packs members, each given as its name and its content.
func tarOf(t *testing.T, namesAndContents ...string) []byte {
	t.Helper()
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for pair := range slices.Chunk(namesAndContents, 2) {
		err := archive.WriteHeader(&tar.Header{Name: pair[0], Size: int64(len(pair[1]))})
		if _, writeErr := archive.Write([]byte(pair[1])); errors.Join(err, writeErr) != nil {
			t.Fatal(err, writeErr)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

// countingFrom returns a second at 8 kHz that counts up from first.
func countingFrom(first int) []int16 {
	samples := make([]int16, 8000)
	for i := range samples {
		samples[i] = int16(first + i)
	}
	return samples
}

func wavFrom(first int) string { return string(audiotest.WAV(8000, countingFrom(first))) }

func sharCut(id, supervisions string) string {
	return fmt.Sprintf(`{"id": %q, "type": "MonoCut", "start": 0, "duration": 1, "channel": 0, "supervisions": [%s], `+
		`"recording": {"sampling_rate": 8000, "sources": [{"type": "shar", "channels": [0], "source": ""}]}}`, id, supervisions)
}

func TestEveryLayoutOfAShar(t *testing.T) {
	for _, number := range []string{"", ".000000"} {
		f := jobtest.NewFolder(t)
		f.WriteLines("shar/cuts"+number+".jsonl", sharCut("a.1", `{"text": "one"}`), sharCut("b", ""))
		f.WriteLines("shar/text"+number+".jsonl", `{"cut_id": "a.1"}`, `{"cut_id": "b", "text": "two"}`)
		f.Write("shar/recording"+number+".tar", tarOf(t, "a.1.original", wavFrom(1), "a.1.json", "{}", "b.wav", wavFrom(2), "b.json", "{}"))
		if got, want := outline(t, f.Open(inOrder("shar")).Batches(0)[0]), []string{"1 [8000]one", "2 [8000]two"}; !slices.Equal(got, want) {
			t.Errorf("cuts%s.jsonl gives %q, want %q", number, got, want)
		}
	}
}

func TestASharThatIsNotWholeIsRefused(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteLines("shar/cuts.0.jsonl", sharCut("a", `{"text": "one"}`), sharCut("a", `{"text": "two"}`))
	f.Write("shar/recording.0.tar", tarOf(t, "a.wav", wavFrom(1), "a.wav", wavFrom(2)))
	f.Refuses(inOrder("shar"), "more than one member for a")
	f.Write("shar/recording.1.tar", tarOf(t, "b.wav", wavFrom(1)))
	f.Refuses(inOrder("shar"), "recording.1.tar has no cuts.1.jsonl.gz")
	f.WriteLines("shar/cuts.0.jsonl.gz", sharCut("a", ""))
	f.Refuses(inOrder("shar"), "holds both cuts.0.jsonl and cuts.0.jsonl.gz")
}
