package manifest_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/manifest/arrow"
)

func arrowTypes(t *testing.T) (*jobtest.Folder, []byte) {
	t.Helper()
	f := jobtest.NewFolder(t)
	f.WriteFixture("types.arrow", "testdata/types.arrow.gz")
	content, err := os.ReadFile(filepath.Join(f.Path, "types.arrow"))
	if err != nil {
		t.Fatal(err)
	}
	return f, content
}

func TestArrowColumnsOfEveryLayout(t *testing.T) {
	f, _ := arrowTypes(t)
	const data = `{path: types.arrow, keep: {lang: text, good: integer, small: integer, large: integer, half: number, mos: {type: number, from: meta.mos},
		emb: floats, codes: integers, raw: audio, more: audio_list, chat: chat}}`
	wantCells(t, f, data, map[string]string{
		"a.audio": "0+1", "c.audio": "0+3", "a.text": "short", "b.text": "more than twelve bytes", "c.text": "! it has no",
		"a.lang": "de", "b.lang": "! it has no", "c.lang": "en", "a.good": "1", "b.good": "0", "c.good": "! it has no",
		"a.small": "-1", "c.small": "127", "a.large": "1099511627776", "b.half": "-2", "c.half": "! it has no",
		"a.mos": "3.1", "b.mos": "! it has no", "c.mos": "! it has no", "a.emb": "[0.1 2]", "b.emb": "[3 +Inf]", "c.emb": "! it has no",
		"a.codes": "[[1 2] [3 4]]", "b.codes": "[]", "c.codes": "[[5 6]]", "b.raw": "0+5", "c.raw": "0+6",
		"a.more": "[0+7 0+8]", "b.more": "[]", "c.more": "! its more: ", "c.chat": `[{"role":"user","content":"say \"ü\""}]`,
	})
	c := catalogOf(t, f, "{path: types.arrow, columns: {audio: raw}}")
	for row := range c.Rows() {
		if source := c.Source(catalog.ColumnID(0), row); filepath.Base(source.Path) != "types.arrow" || source.Length != 4+uint32(row) {
			t.Errorf("row %d is not read in place: %+v", row, source)
		}
	}
	f.Refuses("{data: {path: types.arrow, keep: [day]}, batch: {size: 1}}", `"day" is of a type that is not read`)
}

// readAll asks for every value of a table.
func readAll(content []byte) (rows int, err error) {
	table, err := arrow.Open(bytes.NewReader(content), int64(len(content)))
	var visit func(c *arrow.Column, row int)
	visit = func(c *arrow.Column, row int) {
		switch {
		case c.IsNull(row):
		case c.HoldsBytes():
			c.Range(row)
		case c.Kind == arrow.List:
			for item, end := c.Items(row); item < end; item++ {
				visit(c.Parts[0], item)
			}
		case c.Kind == arrow.Struct:
			for _, member := range c.Parts {
				visit(member, row)
			}
		default:
			c.Text(row)
		}
	}
	for err == nil {
		var batch *arrow.Batch
		if batch, err = table.Next(); err != nil {
			break
		}
		for _, column := range batch.Columns {
			for row := range batch.Rows {
				visit(column, row)
			}
		}
		rows, err = rows+batch.Rows, batch.Err()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, err
}

func TestAnArrowFileThatLostItsEndIsRefused(t *testing.T) {
	_, content := arrowTypes(t)
	if rows, err := readAll(content); rows != 3 || err != nil {
		t.Fatalf("the whole file has %d rows: %v", rows, err)
	}
	for size := 0; size < len(content); size += 8 {
		zeroed := append(slices.Clone(content[:size]), make([]byte, len(content)-size)...)
		if _, err := readAll(content[:size]); err == nil {
			t.Errorf("its first %d bytes pass for a table", size)
		}
		if rows, err := readAll(zeroed); err == nil {
			t.Errorf("zeros from byte %d on pass for a table of %d rows", size, rows)
		}
	}
}

func TestDamageToAnArrowFileNeverChangesItsNumberOfRows(t *testing.T) {
	_, content := arrowTypes(t)
	for i := range content {
		change := byte(1) << (i % 7)
		if i%3 == 0 {
			change = 0xFF
		}
		content[i] ^= change
		if rows, err := readAll(content); err == nil && rows != 3 {
			t.Errorf("a change of byte %d gives %d rows", i, rows)
		}
		content[i] ^= change
	}
}

func TestAnAudioFolderGivesTheListedFilesOfOneSplit(t *testing.T) {
	f := jobtest.NewFolder(t)
	for _, name := range []string{"one/a", "one/unlisted", "apart/train/b", "apart/test/c", "joint/data/train/d", "joint/data/test/e", "only/train/f", "classes/cat/g"} {
		f.WriteSpeech(name+".wav", 8000, 80)
	}
	f.WriteLines("one/metadata.csv", "file_name,path,text", "a.wav,/somewhere/a.mp3,hi")
	f.WriteLines("apart/train/metadata.jsonl", `{"file_name": "b.wav"}`)
	f.WriteLines("apart/test/metadata.jsonl", `{"file_name": "c.wav"}`)
	f.WriteLines("joint/metadata.jsonl", `{"file_name": "data/train/d.wav"}`, `{"file_name": "data/test/e.wav"}`)
	f.WriteLines("only/train/metadata.csv", "file_name", "f.wav")
	jobOf := func(data string) string { return "{data: " + data + ", mode: test, batch: {size: 9, sort: none}}" }
	for data, want := range map[string][]string{
		"one": {"a"}, "{path: one, format: folder}": {"a", "unlisted"}, "{path: apart, split: test}": {"c"}, "{path: joint, split: train}": {"data/train/d"}, "only": {"f"},
	} {
		if got := jobtest.ValidKeys(t, f.Open(jobOf(data)).Batches(0)); !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", data, got, want)
		}
	}
	wantCells(t, f, "{path: classes, keep: [label]}", map[string]string{"cat/g.label": "cat"})
	f.Refuses(jobOf("apart"), "more than one split, test, train: name one")
	f.Refuses(jobOf("joint"), "more than one split")
	f.Refuses(jobOf("{path: apart, split: trian}"), `did you mean "train"?`)
	f.Refuses(jobOf("{path: one, split: train}"), "not divided into splits")
	f.Refuses(jobOf("{path: one/metadata.csv, split: train}"), "not divided into splits")
}

func TestASplitOfParquetFilesIsFoundByItsName(t *testing.T) {
	f := jobtest.NewFolder(t)
	writePairs(t, f, "hub/data/train-00000-of-00002.parquet", pairOf("a", 1))
	writePairs(t, f, "hub/data/train-00001-of-00002.parquet", pairOf("b", 1))
	writePairs(t, f, "hub/data/train.other-00000-of-00001.parquet", pairOf("c", 1))
	writePairs(t, f, "hub/data/cv_test_0.parquet", pairOf("d", 1))
	for split, want := range map[string][]string{"train": {"a", "b"}, "train.other": {"c"}, "test": {"d"}} {
		if got := f.Open(pairsJob("hub, split: "+split, "clean")).Batches(0)[0].Keys(); !slices.Equal(got, want) {
			t.Errorf("the split %s gives %q, want %q", split, got, want)
		}
	}
	f.Refuses(pairsJob("hub, split: dev", "clean"), `unknown split "dev"`)
}
