package manifest_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

type pairRow struct {
	ID    string `parquet:"id"`
	Clean []byte `parquet:"clean,optional"`
	Noisy []byte `parquet:"noisy,optional"`
}

// pairOf has one sample of clean audio, and its negative for the noisy one.
func pairOf(id string, sample int16) pairRow {
	return pairRow{id, audiotest.WAV(8000, []int16{sample}), audiotest.WAV(8000, []int16{-sample})}
}

func writePairs(t *testing.T, f *jobtest.Folder, name string, rows ...pairRow) {
	t.Helper()
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, parquet.Compression(&parquet.Snappy)); err != nil {
		t.Fatal(err)
	}
	f.Write(name, file.Bytes())
}

func pairsJob(path, column string) string {
	return "{data: {path: " + path + ", columns: {audio: " + column + "}}, mode: test, batch: {size: 9, sort: none}}"
}

func TestEachAudioColumnIsUnpackedApart(t *testing.T) {
	f := jobtest.NewFolder(t)
	writePairs(t, f, "pairs.parquet", pairOf("a", 1<<14))
	for column, want := range map[string]float32{"clean": 0.5, "noisy": -0.5} {
		if got := jobtest.Rows[float32](t, f.Open(pairsJob("pairs.parquet", column)).Batches(0)[0], "audio")[0][0]; got != want {
			t.Errorf("%s gives the sample %g, want %g", column, got, want)
		}
	}
}

func TestALongTextInParquetIsNotTakenForAbsent(t *testing.T) {
	type row struct {
		Audio []byte `parquet:"audio"`
		Note  string `parquet:"note"`
	}
	f, long := jobtest.NewFolder(t), strings.Repeat("a", 1<<20+1)
	var file bytes.Buffer
	if err := parquet.Write(&file, []row{{audiotest.WAV(8000, []int16{1}), long}}); err != nil {
		t.Fatal(err)
	}
	f.Write("notes.parquet", file.Bytes())
	f.Open("{data: notes.parquet, batch: {size: 1}}")
	journals, _ := filepath.Glob(filepath.Join(f.Cache, "*", "*.journal"))
	if info, err := os.Stat(journals[0]); err != nil || info.Size() >= int64(len(long)) {
		t.Errorf("the journal holds a note that the job does not read: %v", err)
	}
	for field, keys := range map[string]string{"note": "keep: {note: {type: text, default: none}}", "text": "columns: {text: note}"} {
		b := f.Open("{data: {path: notes.parquet, " + keys + "}, fields: [audio, " + field + "], batch: {size: 1}}").Batches(0)[0]
		if got := b.Strings[field]; !slices.Equal(got, []string{long}) {
			t.Errorf("with %s, the %s is %.20q", keys, field, got)
		}
	}
}

func TestAFolderOfParquetFilesIsOneSplit(t *testing.T) {
	f := jobtest.NewFolder(t)
	writePairs(t, f, "data/train-0.parquet", pairOf("a", 1), pairRow{ID: "null"})
	writePairs(t, f, "data/train-1.PARQUET", pairOf("b", 1))
	run := f.Open(allowingErrors(pairsJob("data", "clean")))
	if got := run.Batches(0)[0].Keys(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the keys are %q", got)
	}
	jobtest.RequireError(t, errors.New(run.Unreadable(1)[0]), "train-0.parquet:2: ", `"clean" is null`)
	writePairs(t, f, "data/test-0.parquet", pairOf("c", 1))
	f.Refuses(pairsJob("data", "clean"), "more than one split")
	writePairs(t, f, "cv/cv-train-0.parquet", pairOf("a", 1))
	writePairs(t, f, "cv/cv-test-0.parquet", pairOf("b", 1))
	f.Refuses(pairsJob("cv", "clean"), "more than one split")
}

func TestTimesMayBeNestedInParquet(t *testing.T) {
	type ends struct {
		Start float64 `parquet:"start"`
		End   float64 `parquet:"end"`
	}
	type listed struct {
		Path      string    `parquet:"path"`
		Timestamp []float64 `parquet:"timestamp,list"`
	}
	type grouped struct {
		Path    string `parquet:"path"`
		Segment ends   `parquet:"segment"`
	}
	var lists, groups bytes.Buffer
	if err := errors.Join(
		parquet.Write(&lists, []listed{{"é b.wav", []float64{0.25, 0.5}}, {"é b.wav", nil}}),
		parquet.Write(&groups, []grouped{{"é b.wav", ends{0.25, 0.5}}, {"é b.wav", ends{0, 1}}}),
	); err != nil {
		t.Fatal(err)
	}
	f := twoVoices(t)
	for name, file := range map[string][]byte{"lists.parquet": lists.Bytes(), "groups.parquet": groups.Bytes()} {
		f.Write(name, file)
		rows := jobtest.Rows[int64](t, f.Open("{data: " + name + ", mode: test, batch: {size: 9, sort: none}}").Batches(0)[0], "audio_lengths")
		if got := slices.Concat(rows...); !slices.Equal(got, []int64{2000, 8000}) {
			t.Errorf("%s gives the lengths %v", name, got)
		}
	}
}
