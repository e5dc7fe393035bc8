package manifest_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func inOrder(data string) string {
	return "{data: " + data + ", mode: test, channel: 0, fields: [audio, audio_lengths, text], batch: {size: 64, sort: none}}"
}

// allowingErrors lets a job leave out the rows that cannot be read.
func allowingErrors(job string) string { return "{max_errors: 99, " + job[1:] }

// twoVoices writes a second of stereo whose samples count up on the left and down on the right.
func twoVoices(t *testing.T) *jobtest.Folder {
	t.Helper()
	f, left, right := jobtest.NewFolder(t), make([]int16, 8000), make([]int16, 8000)
	for i := range left {
		left[i], right[i] = int16(i), int16(-i)
	}
	f.Write("é b.wav", audiotest.WAV(8000, left, right))
	return f
}

// outline gives each row's first sample, length and text.
func outline(t *testing.T, b *batch.Batch) (rows []string) {
	t.Helper()
	lengths := jobtest.Rows[int64](t, b, "audio_lengths")
	for i, samples := range jobtest.Rows[float32](t, b, "audio") {
		rows = append(rows, fmt.Sprint(samples[0]*32768, lengths[i], b.Strings["text"][i]))
	}
	return rows
}

const lhotseRecording = `"recording": {"sampling_rate": 8000, "sources": [{"type": "file", "channels": [0, 1], "source": "é b.wav"}]}`

var listings = map[string]map[string]string{
	"jsonl": {"list": `{"key": "a", "wav": "é b.wav", "start": 0.25, "end": 0.5, "txt": "a, \"b\""}
{"key": "b", "wav": "é b.wav", "start": 0.5, "end": 1, "channel": 1, "txt": "ü"}`},
	"nemo": {"list": `{"audio_filepath": "é b.wav", "offset": 0.25, "duration": 0.25, "text": "a, \"b\"", "lang": null}
{"audio_filepath": "none.wav", "_skipme": true}
{"audio_filepath": "é b.wav", "offset": 0.5, "channel_selector": 1, "text": "ü"}`},
	"lhotse": {"list": `{"id": "a", "type": "MultiCut", "start": 0.25, "duration": 0.25, "channel": [0, 1], "supervisions": [{"text": "a,"}, {"text": "\"b\""}], ` + lhotseRecording + `}
{"id": "b", "type": "MonoCut", "start": 0.5, "duration": 0.5, "channel": 1, "supervisions": [{"text": "ü"}], ` + lhotseRecording + `}`},
	"csv":        {"list": "ID,wav,start,end,channel,text\na,é b.wav,0.25,0.5,,\"a, \"\"b\"\"\"\n,,,,,\nb,é b.wav,0.5,,1,ü"},
	"semicolons": {"list": "Path; Start; Duration; Channel; Text\né b.wav ; 0.25;0.25;0; \"a, \"\"b\"\"\"\né b.wav;0.5;0.5;1;ü"},
	"tsv":        {"list": "path\toffset\tend\tchannel\tsentence\né b.wav\t0.25\t0.5\t0\ta, \"b\"\né b.wav\t0.5\t1\t1\tü"},
	"kaldi": {
		"list/wav.scp":  "r é b.wav",
		"list/segments": "a r 0.25 0.5\nb\tr 0.5 -1 1",
		"list/text":     "b  ü\na a, \"b\"",
	},
}

func TestEveryFormatAsUsersSaveItGivesTheSameRows(t *testing.T) {
	numbers := regexp.MustCompile(`(": )([0-9.]+)`)
	savings := map[string]func(string) string{
		"as it is":           func(text string) string { return text },
		"CRLF and a BOM":     func(text string) string { return "\uFEFF" + strings.ReplaceAll(text+"\n", "\n", "\r\n") },
		"blank lines":        func(text string) string { return "\n" + strings.ReplaceAll(text, "\n", "\n \n") + "\n\n" },
		"numbers as strings": func(text string) string { return numbers.ReplaceAllString(text, `$1"$2"`) },
		"gzipped": func(text string) string {
			var packed bytes.Buffer
			writer := gzip.NewWriter(&packed)
			if _, err := writer.Write([]byte(text)); errors.Join(err, writer.Close()) != nil {
				t.Fatal(err)
			}
			return packed.String()
		},
	}
	want := []string{`2000 [2000]a, "b"`, "-4000 [4000]ü"}
	for format, files := range listings {
		for saving, save := range savings {
			t.Run(format+"/"+saving, func(t *testing.T) {
				f := twoVoices(t)
				for name, text := range files {
					f.Write(name, []byte(save(text)))
				}
				for _, data := range []string{"list", "{path: list, trust_lengths: true, sample_rate: 8000}"} {
					if got := outline(t, f.Open(inOrder(data)).Batches(0)[0]); !slices.Equal(got, want) {
						t.Errorf("%s gives %q, want %q", data, got, want)
					}
				}
			})
		}
	}
}

func TestWhatCannotBeHonouredIsRefusedByLine(t *testing.T) {
	const cut = `{"id": "a", "type": "MonoCut", "start": 0, "duration": 1, "channel": 0, `
	for text, phrases := range map[string][]string{
		`{"id": "a", "type": "MixedCut", "tracks": []}`: {"list:1: ", "0 tracks"},
		`{"id": "a", "sources": []}`:                    {"list:1: ", "not a cut", "from_manifests"},
		cut + `"features": null}`:                       {"list:1: ", "no recording"},
		cut + `"recording": {"sampling_rate": 8000, "transforms": [{"name": "Tempo"}]}}`: {"list:1: ", `transform "Tempo"`, "save_audios"},
		cut + strings.Replace(lhotseRecording, `"file"`, `"command"`, 1) + "}":           {"list:1: ", "no command is ever run"},
		cut + strings.Replace(lhotseRecording, `[0, 1]`, `[2]`, 1) + "}":                 {"list:1: ", "sources do not list"},
		`{"audio_filepath": "é b.wav", "offset": "1,5"}`:                                 {"list:1: ", `offset is "1,5"`},
		`{"audio_filepath": "é b.wav", "channel_selector": "left"}`:                      {"list:1: ", `channel is "left"`},
		"wav,path,text\na,b,c":                  {"list:1: ", "columns: {audio: path}"},
		"wav,start,stop,text\né b.wav,0,4000,a": {"list:2: ", "may count samples"},
		"wav,text\né b.wav,a,b":                 {"list:2: ", "3 fields", "quotes"},
		"wav,text\né b.wav,\"a\né b.wav,b":      {"list:2: ", "never closed"},
		"wav\ttext\né b.wav\ta\tb\"":            {"list:2: ", "3 fields", "remove the tab"},
		"wav,text\n,a":                          {"list:2: ", `"wav" is empty`},
		"wav,channel,text\né b.wav,2,a":         {"list:2: ", "it has 2 channels"},
	} {
		f := twoVoices(t)
		f.WriteLines("list", text)
		f.Refuses(inOrder("list"), phrases...)
	}
}

func TestAKaldiPipeIsNeverRun(t *testing.T) {
	f := twoVoices(t)
	f.WriteLines("train/wav.scp", "a é b.wav", "b ffmpeg -i b.m4a -ar 16000 -f wav - |")
	f.Refuses("{data: train, batch: {size: 1}}", "wav.scp:2: ", "never run", "list the audio file itself")
	f.WriteLines("train/segments", "a1 a 0 1")
	f.Refuses("{data: train, batch: {size: 1}}", "wav.scp:2: ", "never run")
	f.WriteLines("train/wav.scp", "b é b.wav")
	f.Refuses("{data: train, batch: {size: 1}}", "segments:1: ", `recording "a" is not in wav.scp`)
}

func TestAFileFarLongerThanItsRowIsReported(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.wav", 8000, 49*8000)
	f.WriteLines("list", `{"audio_filepath": "a.wav", "duration": 5, "text": ""}`)
	f.Refuses(inOrder("list"), `utterance "a"`, "49 s long, but its row says 5 s")
}

func TestWebDatasetPairsMembersWhereverTheyLie(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Write("s-08.tar", shardOf(t, "a.wav", "b.wav", "a.txt", "b.txt", "lone.txt", "b.mask.png"))
	f.Write("s-09.tar", shardOf(t, "v1.0/c.txt", "v1.0/c.FLAC"))
	for _, pattern := range []string{"'s-{08..09}.tar'", "'s-0{8,9}.tar'", "s-_OP_08..09_CL_.tar", "s-*.tar"} {
		run := f.Open(allowingErrors(inOrder(pattern)))
		if b := run.Batches(0)[0]; !slices.Equal(b.Strings["text"], []string{"a.txt", "b.txt", "v1.0/c.txt"}) || b.Keys()[2] != "v1.0/c" {
			t.Errorf("%s gives %q", pattern, b.Strings)
		}
		jobtest.RequireError(t, errors.New(run.Unreadable(1)[0]), `s-08.tar: utterance "lone"`, "no audio member")
	}
	f.Refuses(inOrder("'s-{08..10}.tar'"), "s-10.tar", "no such file")
	f.Refuses(inOrder("t-*.tar"), "matches no file")
	f.Refuses(inOrder("'s-{0..9999}{0..9999}.tar'"), "more than the limit")
}

func TestTarredNeMoRowsShareAMember(t *testing.T) {
	f, name := jobtest.NewFolder(t), strings.Repeat("x", 796)
	f.Write("tarred/audio_1.tar", shardOf(t, name+".wav"))
	row := `{"audio_filepath": "%s.wav", "shard_id": 1, "duration": 0.025, "text": "x"%s}`
	f.WriteLines("tarred/sharded_manifests/manifest_1.json", fmt.Sprintf(row, name, ""), fmt.Sprintf(row, name+"-sub1", `, "offset": 0.025`),
		fmt.Sprintf(row, name+"-sub2", `, "offset": 0.075`), fmt.Sprintf(row, "other", ""))
	speech := audiotest.Speech(1, 8000, 800)
	for _, data := range []string{"tarred/sharded_manifests/manifest_1.json", "{path: tarred/sharded_manifests/*.json, format: nemo, tars: 'tarred/audio_{0..1}.tar'}"} {
		run := f.Open(allowingErrors(inOrder(data)))
		rows := jobtest.Rows[float32](t, run.Batches(0)[0], "audio")
		for i, start := range []int{0, 200, 600} {
			if !slices.EqualFunc(rows[i], speech[start:start+200], func(x float32, sample int16) bool { return x*32768 == float32(sample) }) {
				t.Errorf("row %d is not the 200 samples from %d", i, start)
			}
		}
		jobtest.RequireError(t, errors.New(run.Unreadable(1)[0]), "manifest_1.json:4: ", "no audio member for other.wav")
	}
}

func TestOnlyAPatternIsExpanded(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("run{1,2}/es_CL_female/a.wav", 8000, 100)
	if got := f.Open("{root: 'run{1,2}', data: es_CL_female, batch: {size: 1}}").Readable(); got != 1 {
		t.Errorf("%d utterances were indexed", got)
	}
}

func TestAFileShorterThanItsRowIsDeliveredAndCounted(t *testing.T) {
	f := twoVoices(t)
	f.WriteLines("list", "id,wav,start,duration,text", "a,é b.wav,,1.004,", "b,é b.wav,,1.058,", "c,é b.wav,0.5,0.8,", "d,é b.wav,0.5,,x")
	run := f.Open(inOrder("list"))
	if got := fmt.Sprint(outline(t, run.Batches(0)[0])); got != "[0 [8000] 0 [8000] 4000 [4000] 4000 [4000]x]" {
		t.Errorf("the rows are %s", got)
	}
	jobtest.RequireError(t, errors.New(strings.Join(run.Summary().Warnings, "\n")), "2 utterances end before", `list:3: utterance "b"`)
}

func TestARowOfAPatternIsNotBlamedOnAnotherFolder(t *testing.T) {
	f := twoVoices(t)
	f.WriteLines("x/wav.scp", "a é b.wav")
	f.WriteLines("y/wav.scp", "b é b.wav")
	f.WriteLines("y/text", "b hello")
	jobtest.RequireError(t, errors.New(f.Open(allowingErrors(inOrder("'{x,y}'"))).Unreadable(1)[0]), `{x,y}:1: utterance "a"`, "no text")
}

func TestAnEntryThatListsNothingIsNamed(t *testing.T) {
	f := twoVoices(t)
	f.WriteLines("full.csv", "wav,text", "é b.wav,a")
	f.WriteLines("bare.csv", "wav,text")
	if got := f.Open(inOrder("[full.csv, bare.csv]")).Summary().Warnings; len(got) != 1 || !strings.Contains(got[0], "bare.csv lists no utterance") {
		t.Errorf("the warnings are %q", got)
	}
}

func TestOnlyBzip2IsTakenForIt(t *testing.T) {
	const packed = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\xfe\xf0\x2e\x0b\x00\x00\x01\x91\x94\x40\x01\x30\x00\x01\x80\x00\x20\x08\x00" +
		"\x20\x00\x31\x0c\x08\x20\x63\x50\x27\x08\xce\x5e\x2e\xe4\x8a\x70\xa1\x21\xfd\xe0\x5c\x16"
	for content, key := range map[string]string{"BZh9xQ é b.wav": "BZh9xQ", packed: "a"} {
		f := twoVoices(t)
		f.Write("train/wav.scp", []byte(content))
		if got := f.Open("{data: train, batch: {size: 1}}").Batches(0)[0].Keys(); !slices.Equal(got, []string{key}) {
			t.Errorf("the keys are %q, want %q", got, key)
		}
	}
}

func TestAFileThatIsNoManifestIsToldWhatItIs(t *testing.T) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write([]byte("path,text\né b.wav,x\n")); errors.Join(err, writer.Close()) != nil {
		t.Fatal(err)
	}
	f := twoVoices(t)
	for name, c := range map[string]struct{ content, want string }{
		"list.jsonl.zst": {"\x28\xb5\x2f\xfd\x00\x58", "compressed with zstd"},
		"list.csv.gz":    {packed.String()[:packed.Len()-9], "the compressed file is cut short"},
		"wav.scp":        {"a é b.wav", "Kaldi data folder: name the folder"},
	} {
		f.Write(name, []byte(c.content))
		f.Refuses(inOrder(name), name, c.want)
	}
}
