package manifest_test

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/parquet-go/parquet-go"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/recipe"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/pkg/example"
)

func catalogOf(t *testing.T, f *jobtest.Folder, data string) *catalog.Catalog {
	t.Helper()
	j, err := recipe.Load(f.Write("job.yaml", []byte("{batch: {size: 1}, data: "+data+"}")), os.ReadFile)
	if err != nil {
		t.Fatal(err)
	}
	c, err := index.Open(t.Context(), index.Corpus{Root: j.Root, Data: j.DataToIndex()}, index.Options{Store: storage.Unrestricted(), CacheDir: f.Cache, Log: hclog.NewNullLogger()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	for i := range c.Unreadable() {
		t.Errorf("unreadable: %s", c.WhyUnreadable(i))
	}
	return c
}

// cellsOf spells out a catalog's cells under KEY.COLUMN: audio as START+LENGTH, arrays with their numbers, and an absent cell as its reason.
func cellsOf(t *testing.T, c *catalog.Catalog) map[string]string {
	t.Helper()
	span := func(s catalog.Source) string { return fmt.Sprintf("%d+%d", s.Start, s.Length) }
	cells := map[string]string{}
	for row := range c.Rows() {
		for i, column := range catalog.EachColumn(c.Columns) {
			text, present := c.Text(i, row)
			switch {
			case !present:
				text = "! " + c.WhyAbsent(i, row)
			case column.Kind == catalog.Audio:
				text = span(c.Source(i, row))
			case column.Kind == catalog.AudioList:
				var items []string
				for _, item := range c.Sources(nil, i, row) {
					items = append(items, span(item))
				}
				text = fmt.Sprint(items)
			case column.Kind == catalog.Segments:
				text = fmt.Sprintf("%.4v", example.Segments(text).AppendAll(nil))
			case !column.Kind.IsText():
				text = numbersOf(t, c.Source(i, row), column.Axes)
			}
			cells[c.Key(row)+"."+column.Name] = text
		}
	}
	return cells
}

func numbersOf(t *testing.T, source catalog.Source, axes int) string {
	t.Helper()
	content, numbers := []byte(source.Inline), make([]float32, source.Length*source.Width)
	if source.Inline == "" {
		content, _ = os.ReadFile(source.Path)
	}
	if err := new(array.Reader).Floats(bytes.NewReader(content), probe.RefOf(&source), int(source.Start), numbers); err != nil {
		t.Fatal(err)
	}
	if axes == 2 {
		return fmt.Sprint(slices.Collect(slices.Chunk(numbers, int(source.Width))))
	}
	return fmt.Sprint(numbers)
}

// wantCells compares some cells. A wanted one that starts with "! " is a phrase of the reason why the cell is absent.
func wantCells(t *testing.T, f *jobtest.Folder, data string, want map[string]string) {
	t.Helper()
	got := cellsOf(t, catalogOf(t, f, data))
	for _, name := range slices.Sorted(maps.Keys(want)) {
		phrase, isAbsent := strings.CutPrefix(want[name], "! ")
		if got[name] != want[name] && (!isAbsent || !strings.HasPrefix(got[name], "! ") || !strings.Contains(got[name], phrase)) {
			t.Errorf("%s is %q, want %q", name, cmp.Or(got[name], "not in "+fmt.Sprint(got)), want[name])
		}
	}
}

func ramp(count int) (values []float32) {
	for i := range count {
		values = append(values, float32(i))
	}
	return values
}

// parts writes a second of audio twice, a quarter of one, and two arrays.
func parts(t *testing.T, folder string) *jobtest.Folder {
	t.Helper()
	f := jobtest.NewFolder(t)
	f.WriteSpeech(folder+"talk.wav", 8000, 8000)
	f.WriteSpeech(folder+"wide.wav", 16000, 16000)
	f.WriteSpeech(folder+"short.wav", 8000, 2000)
	f.WriteFloats(folder+"frames.npy", ramp(16), 8, 2)
	f.WriteFloats(folder+"1.npy", ramp(3), 3)
	return f
}

func TestAValueGetsItsTypeOrMakesItsCellUnfit(t *testing.T) {
	f := parts(t, "")
	f.WriteLines("bad.rttm", "SPEAKER talk 1 0 1 <NA> <NA> a", "SPEAKER talk 1 soon 1 <NA> <NA> a")
	for _, tt := range []struct{ kept, value, want string }{
		{"number", `3.25`, "3.25"},
		{"number", `" 1e-3 "`, "1e-3"},
		{"number", `true`, "1"},
		{"number", `NaN`, "! it has no x"},
		{"number", `"high"`, `! its x is "high", but must be a number`},
		{"{type: number, default: -1}", `null`, "-1"},
		{"{type: number, from: x.mos}", `{"mos": 4}`, "4"},
		{"integer", `9007199254740993`, "9007199254740993"},
		{"integer", `7.0`, "7"},
		{"integer", `7.5`, "! must be a whole number"},
		{"{default: none}", `""`, ""},
		{"{default: ''}", `null`, ""},
		{"{type: floats, default: ''}", `null`, "! its x is empty"},
		{"{type: segments, default: ' '}", `null`, "! its x is empty"},
		{"integers", `"3 -200\t70000"`, "[3 -200 70000]"},
		{"integers", `"1, 2,3"`, "[1 2 3]"},
		{"integers", `[[1, 2], [3, 4], [5, 6]]`, "[[1 2] [3 4] [5 6]]"},
		{"integers", `"[[1 2]\n [3 4]]"`, "[[1 2] [3 4]]"},
		{"integers", `[]`, "[]"},
		{"{type: integers, default: [4, 5]}", `null`, "[4 5]"},
		{"integers", `[1, 2.5]`, `! holds "2.5"`},
		{"integers", `"[1 2 ... 9]"`, `! holds "..."`},
		{"integers", `[[1, 2], [3]]`, "! equally long"},
		{"integers", `[1, [2]]`, "! or one of lists"},
		{"integers", `"[1, 2"`, "! a whole list"},
		{"integers", `[[[1]]]`, "! more than two deep"},
		{"integers", `"1.npy"`, "! floating-point"},
		{"floats", `[0.5, "-1", NaN]`, "[0.5 -1 NaN]"},
		{"floats", `"1,5 2,5"`, "! a comma may mark decimals"},
		{"floats", `"1.npy"`, "[0 1 2]"},
		{"floats", `"none.npy"`, "! its x: "},
		{"floats", `"talk.wav"`, "! not an npy file"},
		{"audio", `"wide.wav"`, "0+16000"},
		{"audio", `{"path": "wide.wav", "offset": 0.5, "duration": 0.25}`, "8000+4000"},
		{"audio", `["wide.wav", "talk.wav"]`, "! audio_list"},
		{"audio", `"none.wav"`, "! none.wav"},
		{"audio_list", `["short.wav", {"path": "wide.wav"}]`, "[0+2000 0+16000]"},
		{"audio_list", `"short.wav"`, "[0+2000]"},
		{"audio_list", `[]`, "[]"},
		{"audio_list", `["short.wav", "none.wav"]`, "! none.wav"},
		{"segments", `[{"start": 0.5, "end": 1.2, "speaker": 7}, {"start": 0, "duration": 0.25, "text": "hi"}]`, "[{0 0.25  hi} {0.5 1 7 }]"},
		{"segments", `[{"start": 0.5}]`, "! segment 1"},
		{"segments", `[{"start": 500, "end": 900}]`, "! past the end"},
		{"segments", `"bad.rttm"`, "! bad.rttm is bad on line 2"},
		{"chat", `[{"role": "user",  "content": [{"type": "text", "text": "a <b>"}]}]`, `[{"role":"user","content":[{"type":"text","text":"a <b>"}]}]`},
		{"chat", `[{"from": "human", "value": "a"}]`, `! each needs a "role"`},
	} {
		t.Run(tt.kept+" "+tt.value, func(t *testing.T) {
			f.WriteLines("list", `{"key": "a", "wav": "talk.wav", "x": `+tt.value+`}`, `{"key": "b", "wav": "talk.wav", "x": "!"}`)
			f.Cache = t.TempDir()
			wantCells(t, f, "{path: list, keep: {x: "+tt.kept+"}}", map[string]string{"a.x": tt.want})
		})
	}
}

func TestAnArrayOfAnotherShapeThanTheFirstIsUnfit(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteLines("list", `{"id": "a", "x": []}`, `{"id": "b", "x": [[1, 2]]}`, `{"id": "c", "x": [1, 2]}`, `{"id": "d", "x": [[1, 2, 3]]}`)
	wantCells(t, f, "{path: list, columns: {audio: none}, keep: {x: floats}}", map[string]string{
		"a.x": "[]", "b.x": "[[1 2]]", "c.x": "! the shape [T], but that of the first utterance [T, 2]", "d.x": "! [T, 3]",
	})
}

func TestWhatLiesOnTheTimelineFollowsTheRowsTimes(t *testing.T) {
	f := parts(t, "")
	f.WriteLines("all.rttm", ";; two recordings", "SPKR-INFO talk 1 <NA> <NA> <NA> unknown b <NA>", "SPEAKER other 1 0 9 <NA> <NA> z <NA> <NA>",
		"SPEAKER talk 1 0.625 0.25 <NA> <NA> c <NA> <NA>\r", "SPEAKER talk 1 0.25 0.375 <NA> <NA> b <NA> <NA>", "SPEAKER talk 1 0 0.5 <NA> <NA> a <NA> <NA>")
	const fields = `"wide": "wide.wav", "frames": "frames.npy", "whole": "0 1 2 3 4 5 6 7", "own": [8, 9], "rttm": "all.rttm", "words": [{"start": 0.125, "end": 0.2}]}`
	f.WriteLines("list", `{"audio_filepath": "talk.wav", "offset": 0.5, "duration": 0.25, `+fields, `{"audio_filepath": "short.wav", `+fields)
	const keep = `keep: {wide: audio, enrol: {type: audio, from: wide, aligned: false}, frames: {type: floats, rate: 8}, emb: {type: floats, from: frames},
		whole: {type: integers, rate: 8}, own: {type: integers, rate: 8}, rttm: segments, words: segments}}`
	want := map[string]string{
		"talk@0.5.wide": "8000+4000", "talk@0.5.enrol": "0+16000", "talk@0.5.frames": "[[8 9] [10 11]]", "talk@0.5.whole": "[4 5]", "talk@0.5.own": "[8 9]",
		"talk@0.5.emb":  "[[0 1] [2 3] [4 5] [6 7] [8 9] [10 11] [12 13] [14 15]]",
		"talk@0.5.rttm": "[{0 0.125 b } {0.125 0.25 c }]", "talk@0.5.words": "[{0.125 0.2  }]",
		"short.wide": "0+16000", "short.rttm": `! none is called any of ["short"]`,
	}
	wantCells(t, f, "{path: list, "+keep, want)
	wantCells(t, f, "{path: list, trust_lengths: true, sample_rate: 8000, "+keep, want)
	wantCells(t, f, "{path: list, columns: {audio: none}, "+keep, map[string]string{"list/1.wide": "8000+4000", "list/1.whole": "[4 5]", "list/1.own": "[8 9]"})
}

func packed(t *testing.T, f *jobtest.Folder, members ...string) []byte {
	t.Helper()
	var file bytes.Buffer
	w := tar.NewWriter(&file)
	for pair := range slices.Chunk(members, 2) {
		content := []byte(pair[1])
		if copied, err := os.ReadFile(filepath.Join(f.Path, pair[1])); err == nil {
			content = copied
		}
		err := w.WriteHeader(&tar.Header{Name: pair[0], Size: int64(len(content))})
		if _, written := w.Write(content); cmp.Or(err, written) != nil {
			t.Fatal(err, written)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestEveryFormatGivesTheSameTypedColumns(t *testing.T) {
	const recording = `{"sampling_rate": 16000, "sources": [{"type": "%s", "channels": [0], "source": "%s"}]}`
	const cut = `{"id": "a", "type": "MonoCut", "start": 0, "duration": 1, "channel": 0, "supervisions": [{"start": 0, "duration": 1, "custom": {"mos": 3.5, "said": "hi"}}], ` +
		`"recording": ` + recording + `, "custom": {"km": [1, 2], "clean": ` + recording + `, "emb": {"storage_type": "%s", "storage_path": "d", "storage_key": "1.npy"}}}`
	f := parts(t, "d/")
	f.WriteLines("d/list.jsonl", `{"id": "a", "audio": "talk.wav", "said": "hi", "mos": 3.5, "km": [1, 2], "clean": "wide.wav", "emb": "1.npy"}`)
	f.WriteLines("d/list.csv", "Scores", "id;path;said;mos;km;clean;emb;note", "a;talk.wav;hi;3,5;1 2;wide.wav;1.npy;")
	f.WriteLines("d/list.json", `{"a": {"wav": "{root}/talk.wav", "said": "hi", "mos": "3.5", "km": "1 2", "clean": "{root}/wide.wav", "emb": "1.npy"}}`)
	f.WriteLines("cuts.jsonl", fmt.Sprintf(cut, "file", "d/talk.wav", "file", "d/wide.wav", "numpy_files"))
	f.WriteLines("shar/cuts.0.jsonl", fmt.Sprintf(cut, "shar", "", "shar", "", "shar"))
	f.Write("shar/recording.0.tar", packed(t, f, "a.wav", "d/talk.wav", "a.json", "{}"))
	f.Write("shar/clean.0.tar", packed(t, f, "a.wav", "d/wide.wav", "a.json", "{}"))
	f.Write("shar/emb.0.tar", packed(t, f, "a.npy", "d/1.npy", "a.json", "{}"))
	f.Write("one.tar", packed(t, f, "a.clean.wav", "d/wide.wav", "a.emb.npy", "d/1.npy", "a.json", `{"mos": 3.5, "said": "hi"}`, "a.km", "1 2\n", "a.wav", "d/talk.wav"))
	f.WriteLines("shards.list", "one.tar")
	for name, value := range map[string]string{"wav.scp": "d/talk.wav", "said": "hi", "mos": "3.5", "km": "[ 1 2 ]", "clean": "d/wide.wav", "emb": "d/1.npy"} {
		f.WriteLines("kaldi/"+name, "a "+value)
		f.WriteLines("fairseq."+name, value)
	}
	f.WriteSpeech("a.wav", 8000, 8000)
	f.WriteLines("fairseq.tsv", ".", "a.wav\t8000")
	type cell struct {
		Bytes []byte `parquet:"bytes,optional"`
		Path  string `parquet:"path,optional"`
	}
	type row struct {
		ID    string  `parquet:"id"`
		Audio cell    `parquet:"audio"`
		Clean cell    `parquet:"clean"`
		Said  string  `parquet:"said"`
		MOS   float32 `parquet:"mos"`
		KM    []int32 `parquet:"km,list"`
		Emb   string  `parquet:"emb"`
	}
	writeParquet(t, f, "d/rows.parquet", []row{{"a", cell{Bytes: silence(8000)}, cell{Bytes: silence(16000)}, "hi", 3.5, []int32{1, 2}, "1.npy"}})

	const keep = "set: {lang: de}, keep: {mos: number, km: integers, clean: audio, emb: floats, lang: text, note: {default: none}}}"
	want := map[string]string{"a.text": "hi", "a.mos": "3.5", "a.km": "[1 2]", "a.clean": "0+16000", "a.emb": "[0 1 2]", "a.lang": "de", "a.note": "none"}
	for _, path := range []string{"d/list.jsonl", "d/list.csv", "d/list.json", "d/rows.parquet", "cuts.jsonl", "shar", "one.tar", "shards.list", "kaldi", "fairseq.tsv"} {
		t.Run(path, func(t *testing.T) {
			wantCells(t, f, "{path: "+path+", columns: {text: said}, "+keep, want)
			wantCells(t, f, "{path: "+path+", columns: {text: said}, "+keep, map[string]string{"a.audio": "0+8000"})
			wantCells(t, f, "{path: "+path+", columns: {text: said, audio: none}, "+keep, want)
			if c := catalogOf(t, f, "{path: "+path+", columns: {text: said, audio: none}, "+keep); len(c.Columns) != len(want) {
				t.Errorf("without audio the columns are %v", c.Columns)
			}
		})
	}
}

func silence(rate int) []byte { return audiotest.WAV(rate, make([]int16, rate)) }

func writeParquet[T any](t *testing.T, f *jobtest.Folder, name string, rows []T) {
	t.Helper()
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, parquet.Compression(&parquet.Snappy)); err != nil {
		t.Fatal(err)
	}
	f.Write(name, file.Bytes())
}

func TestParquetListsAndStructsAreReadWhole(t *testing.T) {
	type turn struct {
		Start   float64 `parquet:"start"`
		End     float64 `parquet:"end"`
		Speaker *string `parquet:"speaker,optional"`
	}
	type row struct {
		ID     string    `parquet:"id"`
		Codes  [][]int64 `parquet:"codes,list"`
		Pitch  []float32 `parquet:"pitch"`
		Turns  []turn    `parquet:"turns,list"`
		Audios [][]byte  `parquet:"audios,list"`
	}
	f := jobtest.NewFolder(t)
	writeParquet(t, f, "rows.parquet", []row{
		{"a", [][]int64{{1, 2}, {3, 4}}, []float32{0.1, float32(math.Inf(1))}, []turn{{0, 1, new("x")}, {1, 2, nil}}, [][]byte{silence(8000), silence(4000)}},
		{ID: "b"},
		{ID: "c", Audios: [][]byte{[]byte("RIFF")}},
	})
	const data = "{path: rows.parquet, columns: {audio: none}, keep: {codes: integers, pitch: floats, turns: segments, audios: audio_list}}"
	want := map[string]string{
		"a.codes": "[[1 2] [3 4]]", "a.pitch": "[0.1 +Inf]", "a.turns": "[{0 1 x } {1 2  }]", "a.audios": "[0+8000 0+4000]",
		"b.codes": "[]", "b.pitch": "[]", "b.turns": "[]", "b.audios": "[]", "c.audios": "! its audios: ",
	}
	wantCells(t, f, data, want)
	if err := os.RemoveAll(filepath.Join(f.Cache, "unpacked")); err != nil {
		t.Fatal(err)
	}
	wantCells(t, f, data, want)
}

func TestACutsCustomFieldsAreCutAsLhotseCutsThem(t *testing.T) {
	f := parts(t, "")
	const frames = `{"array": {"storage_type": "numpy_files", "storage_path": ".", "storage_key": "frames.npy"}, "temporal_dim": %d, "frame_shift": %g, "start": %g}`
	const wide = `{"sampling_rate": 16000, "sources": [{"type": "file", "channels": [0], "source": "wide.wav"}]}`
	f.WriteLines("cuts.jsonl", `{"id": "a", "type": "MonoCut", "start": 0.5, "duration": 0.25, "channel": 0, "recording": `+strings.ReplaceAll(wide, "wide", "talk")+
		`, "supervisions": [{"start": 0.125, "duration": 0.125, "speaker": "y", "text": "b"}, {"start": -0.5, "duration": 0.625, "speaker": "x"}, {"start": 0, "duration": 1, "channel": 1}]`+
		`, "custom": {"clean": `+wide+`, "enrol": `+wide+`, "enrol_unaligned": true, "late": `+fmt.Sprintf(frames, 0, 0.125, 0.25)+`, "last": `+fmt.Sprintf(frames, -1, 0.25, 0.25)+`}}`)
	wantCells(t, f, `{path: cuts.jsonl, keep: {clean: audio, enrol: audio, late: {type: floats, rate: 8}, last: floats, fast: {type: floats, from: late, rate: 50},
		turns: {type: segments, from: supervisions}}}`, map[string]string{
		"a.clean": "8000+4000", "a.enrol": "0+16000", "a.late": "[[4 5] [6 7]]", "a.last": "[[1 3 5 7 9 11 13 15]]", "a.fast": "! has 8 frames a second",
		"a.turns": "[{0 0.125 x } {0.125 0.25 y b}]",
	})
	wantCells(t, f, "{path: cuts.jsonl, columns: {audio: clean}}", map[string]string{"a.audio": "8000+4000"})
}

func TestKaldiFilesMayBeAboutRecordingsAndSpeakers(t *testing.T) {
	f := parts(t, "")
	for name, line := range map[string]string{
		"wav.scp": "r talk.wav", "segments": "a r 0.5 0.75", "utt2spk": "a s", "spk2age": "s 40", "clean.scp": "r wide.wav",
		"rttm": "SPEAKER q 1 0 1 <NA> <NA> z <NA>\nSPEAKER r 1 0 0.625 <NA> <NA> s <NA>",
	} {
		f.WriteLines("kaldi/"+name, line)
	}
	wantCells(t, f, "{path: kaldi, keep: {age: {type: integer, from: spk2age}, clean: {type: audio, from: clean.scp}, rttm: segments, who: {from: speaker}}}",
		map[string]string{"a.age": "40", "a.clean": "8000+4000", "a.rttm": "[{0 0.125 s }]", "a.who": "s"})
}

func TestTheDigestCoversWhatIsKeptButNoPath(t *testing.T) {
	const row = `{"key": "a", "wav": "talk.wav", "mos": 3, "km": [1, 2], "clean": "wide.wav", "more": ["short.wav"], "turns": [{"start": 0, "end": 0.5}]}`
	digestOf := func(folder, row string) string {
		f := parts(t, folder)
		f.WriteLines(folder+"list", row)
		return catalogOf(t, f, "{path: "+folder+"list, audio_root: ./"+folder+", keep: {mos: number, km: integers, clean: audio, more: audio_list, turns: segments}}").Digest
	}
	first := digestOf("", row)
	if digestOf("moved/", row) != first {
		t.Error("a move changes the digest")
	}
	for from, to := range map[string]string{"3": "4", "[1, 2]": "[1, 3]", "wide": "short", `["short`: `["talk`, "0.5": "0.6"} {
		if digestOf("", strings.Replace(row, from, to, 1)) == first {
			t.Errorf("%s in place of %s leaves the digest as it is", to, from)
		}
	}
}

func TestBadColumnsAreRefusedByTheirKeys(t *testing.T) {
	f := parts(t, "")
	f.WriteLines("list.csv", "path,score", "talk.wav,1")
	for data, phrase := range map[string]string{
		"{path: list.csv, keep: {score: numbr}}":                                                      `did you mean "number"?`,
		"{path: list.csv, keep: {mos: {type: number, from: scor}}}":                                   `did you mean "score"?`,
		"{path: list.csv, keep: {score: {type: number, rate: 50}}}":                                   "keep.score.rate: applies only to floats and integers",
		"{path: list.csv, keep: {score: {type: floats, aligned: true}}}":                              "give an array its rate",
		"{path: list.csv, set: {lang: null}}":                                                         "set.lang: a constant needs a value",
		"[{path: list.csv, keep: [score]}, {path: list.csv, keep: {score: number}}]":                  "data.1.keep.score: it is number here, but text in an earlier entry",
		"[{path: list.csv, keep: {x: floats}}, {path: list.csv, keep: {x: {type: floats, rate: 5}}}]": "its rate is 5 here",
	} {
		f.Refuses("{batch: {size: 1}, data: "+data+"}", phrase)
	}
}
