package manifest_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

const listJob = "{data: data.list, fields: [audio, audio_lengths, text], batch: {size: 8, shuffle: false, sort: none}}"

func TestAListAsUsersSaveItGivesTheSameBatches(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("é b.wav", 16000, 32000)
	const clean = `{"key": "1", "wav": "é b.wav", "txt": "7", "start": 1.001, "end": 2.3}` + "\n" + `{"key": "b", "wav": "é b.wav", "txt": "ü"}` + "\n"
	f.Write("data.list", []byte(clean))
	want := f.Open(listJob).Batches(0)
	if lengths := jobtest.Rows[int64](t, want[0], "audio_lengths"); lengths[0][0] != 32000-16015 || !slices.Equal(want[0].Strings["text"], []string{"7", "ü"}) {
		t.Fatalf("lengths %v, texts %q", lengths, want[0].Strings["text"])
	}
	for name, text := range map[string]string{
		"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":                "\uFEFF" + clean,
		"blank lines":        "\n \n" + strings.ReplaceAll(clean, "\n", "\n\n"),
		"no last newline":    strings.TrimSpace(clean),
		"numbers as strings": strings.NewReplacer("1.001", `"1.001"`, `"1"`, "1", `"7"`, "7").Replace(clean),
		"absolute paths":     strings.ReplaceAll(clean, "é b", f.Path+"/é b"),
	} {
		f.Write("data.list", []byte(text))
		f.Cache = t.TempDir()
		if !jobtest.Same(f.Open(listJob).Batches(0), want) {
			t.Errorf("%s: the batches differ", name)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		`{"key": "b", "wav": "a.wav"`:                               "one JSON object",
		`{"key": "b", "sound": "a.wav"}`:                            `none of the fields ["key" "sound"] is known to hold audio`,
		`{"key": ["b"], "wav": "a.wav"}`:                            `"key" is ["b"], but must be a string or a number`,
		`{"key": "b", "wav": 1, "txt": {}}`:                         `"txt" is {}, but must be a string`,
		`["a.wav"]`:                                                 "it is a list, but must be an object",
		`{"key": "b", "wav": "a.wav", "start": "0,5", "end": 1}`:    `start is "0,5"`,
		"{\"key\": \"\xe9\", \"wav\": \"a.wav\"}":                   "save the file as UTF-8",
		`{"key": "` + strings.Repeat("b", 1<<20) + `", "wav": "a"}`: "over the limit",
	} {
		f := jobtest.NewFolder(t)
		f.WriteSpeech("a.wav", 16000, 100)
		f.WriteLines("data.list", `{"key": "a", "wav": "a.wav"}`, "", line, "nor is this a good line")
		f.Refuses(listJob, "data.list:3: ", want)
	}
}

func TestALineOfNullIsRefused(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteLines("list", `{"key": "a", "x": [1]}`, "null")
	f.Refuses("{data: {path: list, columns: {audio: none, speaker: who}, set: {who: ann}, keep: {x: floats}}, batch: {size: 1}}", "list:2: ", "one JSON object")
}

func TestDataThatListsNothingIsRefused(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Refuses(listJob, "data.list", "no such file")
	f.WriteLines("data.list", " ")
	f.Refuses(listJob, "data.list is empty")
	f.WriteLines("data.list", "what is this")
	f.Refuses(listJob, "cannot tell its format", "jsonl")
	f.Refuses("{data: ., batch: {size: 1}}", "holds no audio file")
	f.Refuses("{data: {path: data.list, format: json}, batch: {size: 1}}", `did you mean "jsonl"?`)
	if err := os.Symlink(".", filepath.Join(f.Path, "loop")); err != nil {
		t.Fatal(err)
	}
	f.Refuses("{data: ., batch: {size: 1}}", "remove the link that loops")
}

func TestAnEmptySegmentOrAMissingTextLeavesItsRowOut(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.wav", 16000, 16000)
	f.WriteLines("data.list", `{"key": "a", "wav": "a.wav", "txt": ""}`, `{"key": "d", "wav": "a.wav", "txt": "d"}`, `{"key": "b", "wav": "a.wav"}`, `{"key": "c", "wav": "a.wav", "start": 1.1, "end": 1.3}`)
	listed := strings.Join(f.Open(listJob).Unreadable(10), "\n")
	if !strings.Contains(listed, `utterance "b": it has no text`) || !strings.Contains(listed, "holds none of the file's 1 s") {
		t.Errorf("listed:\n%s", listed)
	}
}

func TestAControlCharacterInAListedPathIsEscaped(t *testing.T) {
	f := twoVoices(t)
	f.WriteLines("not\naudio\x1b.wav", "words")
	f.WriteSpeech("sh\nort.wav", 8000, 100)
	for row, want := range map[string]string{
		`"wav": "miss\ning\u001b.wav"`:              `miss\ning\x1b.wav`,
		`"wav": "not\naudio\u001b.wav"`:             `not\naudio\x1b.wav`,
		`"wav": ["é b.wav", "sh\nort.wav"]`:         `sh\nort.wav: it lasts`,
		`"wav": "sh\nort.wav", "duration": 9000000`: `sh\nort.wav: it is`,
	} {
		f.WriteLines("data.list", `{"key": "good", "wav": "é b.wav"}`, `{"key": "a", `+row+"}")
		f.Refuses("{data: data.list, mode: test, batch: {size: 1}}", want)
	}
}
