package index_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

const computeJob = `
data: {path: list.jsonl, columns: {audio: none}, keep: {km: integers}}
mode: test
batch: {size: 8, sort: none, length: km}
`

func folderWithFunctions(t *testing.T, source string) *jobtest.Folder {
	jobtest.Interpreter(t)
	f := jobtest.NewFolder(t)
	f.WriteLines("list.jsonl",
		`{"key": "a", "text": "Hi", "lang": "en", "km": [1, 1, 2]}`,
		`{"key": "b", "text": "", "lang": "de", "km": [3]}`,
		`{"key": "c", "text": "Größe", "lang": "de", "km": [4, 4]}`,
		`{"key": "d", "text": "far too long", "lang": "en", "km": [5]}`)
	f.Write("my.py", []byte(source))
	return f
}

func TestComputedColumnsReachTheFilterAndTheBatch(t *testing.T) {
	f := folderWithFunctions(t, `
def lower(text): return text.lower() or None
def g2p(text, lang, *, key, shift, scale, code):
    assert (type(shift), type(scale), code) == (int, float, "007")
    return {"phones": [ord(c) + shift for c in text], "size": len(text), "tag": f"{key}/{lang}"}
def halves(km, size): return km[:, None] / [2, size]
`)
	run := f.Open(computeJob + `
compute:
  - {call: "my.py:lower", to: [text]}
  - {call: "my.py:g2p", from: [text, lang], to: {phones: integers, size: integer, tag: text}, with: {shift: 1, scale: 1.0, code: 007}}
  - {call: "my.py:halves", from: [km, size], to: {halves: floats}}
filter: {where: {size: {max: 5}}}
`)
	b := run.Batches(0)[0]
	got := []any{b.Keys(), b.Strings["text"], b.Strings["tag"], jobtest.Rows[int64](t, b, "phones"), jobtest.Rows[int64](t, b, "size"), jobtest.Rows[float32](t, b, "halves")}
	want := []any{
		[]string{"a", "c"}, []string{"hi", "größe"}, []string{"a/en", "c/de"}, [][]int64{{'i', 'j', 0, 0, 0}, {'h', 's', 'ö' + 1, 'ß' + 1, 'f'}},
		[][]int64{{2}, {5}}, [][]float32{{.5, .5, .5, .5, 1, 1}, {2, .8, 2, .8, 0, 0}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if unreadable := run.Unreadable(9); len(unreadable) > 0 {
		t.Errorf("a row that a function leaves out counts as unreadable: %v", unreadable)
	}
}

func TestAFunctionRunsAgainOnlyIfItsCodeOrItsInputsChange(t *testing.T) {
	const source = `
import os, helper
def count(text, step=1):
    with open(os.environ["CALLS"], "a") as calls: calls.write(".")
    return len(text) * step + helper.OFFSET
`
	f := folderWithFunctions(t, source)
	calls := filepath.Join(f.Path, "calls")
	t.Setenv("CALLS", calls)
	t.Setenv("PYTHONPATH", f.Path)
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	f.WriteLines("helper.py", "OFFSET = 0")
	more := ""
	var digests []string
	for _, tt := range []struct {
		change    string
		apply     func()
		wantCalls int
	}{
		{"at first", func() {}, 4},
		{"a timeout", func() { more = ", timeout: 9" }, 0},
		{"an argument", func() { more = ", with: {step: 2}" }, 4},
		{"the source", func() { f.Write("my.py", []byte(source+"\n")) }, 4},
		{"an imported file", func() { f.WriteLines("helper.py", "OFFSET = 1") }, 4},
		{"the data", func() { f.WriteLines("list.jsonl", `{"key": "a", "text": "Ho", "km": [1]}`) }, 1},
	} {
		tt.apply()
		f.Write("calls", nil)
		digest := f.Open(computeJob + fmt.Sprintf(`compute: [{call: "my.py:count", to: {count: integer}%s}]`, more)).Summary().Digest
		made, _ := os.ReadFile(calls)
		if len(made) != tt.wantCalls || slices.Contains(digests, digest) != (tt.wantCalls == 0) {
			t.Errorf("%s: %d calls, want %d; the digest is %s after %v", tt.change, len(made), tt.wantCalls, digest, digests)
		}
		digests = append(digests, digest)
	}
}

func TestAFaultyComputationIsRefusedWithItsPlace(t *testing.T) {
	f := folderWithFunctions(t, `
def divide(text): return 1 / len(text)
def same(value): return value
def sibling(text): import helper
`)
	f.WriteLines("helper.py")
	for computation, want := range map[string][]string{
		`call: "my.py:divide", to: {x: number}`:                {`list.jsonl:2: utterance "b": my.py:divide: it raised ZeroDivisionError`, `my.py", line 2`, "return 1 / len(text)"},
		`call: "my.py:same", to: {x: integers}`:                {`utterance "a"`, "its x is the str 'Hi', but the job needs integers there"},
		`call: "my.py:same", to: [x, y]`:                       {"needs a dict with the keys ['x', 'y']"},
		`call: "my.py:sibling", to: [x]`:                       {"helper lies beside", "only that one file travels"},
		`call: "my.py:other", to: [x]`:                         {"my.py has no other"},
		`call: "not_there:f", to: [x]`:                         {"not_there is not installed for"},
		`call: "my.py:same", from: lagn, to: [x]`:              {`unknown column "lagn"`},
		`call: "my.py", to: [x]`:                               {"job.yaml:5", "write FILE.py:NAME"},
		`call: "yours.py:f", to: [x]`:                          {"job.yaml:5", "yours.py"},
		`call: "my.py:same", to: {x: audio}`:                   {"use the stage python"},
		`call: "my.py:same", to: {x: {type: text, from: key}}`: {"takes only type, rate and aligned"},
	} {
		_, err := f.TryOpen(computeJob + "compute: [{" + computation + "}]")
		for _, part := range want {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%s: got %v, want %q", computation, err, part)
			}
		}
	}
	f.Python = nil
	if _, err := f.TryOpen(computeJob + `compute: [{call: "my.py:same", to: [x]}]`); err == nil || !strings.Contains(err.Error(), "--python") {
		t.Errorf("without an interpreter: got %v", err)
	}
}

func TestCopiesOfAFileHaveTheirOwnResults(t *testing.T) {
	f := folderWithFunctions(t, "")
	for _, language := range []string{"en", "de"} {
		f.WriteLines(language+"/g2p.py", `def name(text): return open(__file__ + ".txt").read()`)
		f.Write(language+"/g2p.py.txt", []byte(language))
		b := f.Open(computeJob + `compute: [{call: "` + language + `/g2p.py:name", to: [name]}]`).Batches(0)[0]
		if got := b.Strings["name"][0]; got != language {
			t.Errorf("%s/g2p.py gave %q", language, got)
		}
	}
}

func TestTheSeedCountsOnlyForAFunctionThatDraws(t *testing.T) {
	f := folderWithFunctions(t, `
import os, random
def plain(text): return str(os.getpid())
def stock(text): return str(random.random()) if text == "Größe" else ""
def late(text):
    import numpy as np
    return str(np.random.rand())
`)
	for name, draws := range map[string]bool{"plain": false, "stock": true, "late": true} {
		made := func(seed int) []string {
			return f.Open(computeJob + fmt.Sprintf("seed: %d\n", seed) + `compute: [{call: "my.py:` + name + `", to: [x]}]`).Batches(0)[0].Strings["x"]
		}
		if first, second, again := made(1), made(2), made(1); slices.Equal(first, second) == draws || !slices.Equal(first, again) {
			t.Errorf("%s gave %v, then %v for another seed, and then %v", name, first, second, again)
		}
	}
}

func TestATableKeepsItsOrder(t *testing.T) {
	f := folderWithFunctions(t, `def show(text, table): return str(table)`)
	digests := map[string]bool{}
	for table, want := range map[string]string{
		`{z: 1, a: [{y: "2", b: {}}]}`:       `{'z': 1, 'a': [{'y': '2', 'b': {}}]}`,
		`{z: 1, a: [{b: {}, y: "2"}]}`:       `{'z': 1, 'a': [{'b': {}, 'y': '2'}]}`,
		`{<<: {z: 1}, "1": null, a: "x, y"}`: `{'z': 1, '1': None, 'a': 'x, y'}`,
	} {
		run := f.Open(computeJob + `compute: [{call: "my.py:show", to: [x], with: {table: ` + table + `}}]`)
		if got := run.Batches(0)[0].Strings["x"][0]; got != want {
			t.Errorf("%s arrived as %s", table, got)
		}
		digests[run.Summary().Digest] = true
	}
	if len(digests) != 3 {
		t.Errorf("three tables have the digests %v", digests)
	}
}
