package dataset_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func scoredRows(t *testing.T) *jobtest.Folder {
	t.Helper()
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.wav", 8000, 800)
	f.WriteSpeech("e.wav", 8000, 800)
	f.WriteLines("list",
		`{"key": "a", "wav": "a.wav", "mos": 3, "lang": "de", "spk_id": "007", "ok": true, "tokens": 1}`,
		`{"key": "b", "wav": "a.wav", "mos": "2.99999999", "lang": "en", "spk_id": 7.0, "ok": "False", "tokens": 2}`,
		`{"key": "c", "wav": "a.wav", "mos": 4.5, "lang": "fr", "ok": false, "tokens": "many"}`,
		`{"key": "d", "wav": "a.wav", "mos": null, "lang": "de", "spk_id": "s", "ok": "True"}`)
	return f
}

func filtered(data, where string) string {
	return fmt.Sprintf("{data: %s, mode: test, max_errors: 1, filter: {where: %s}, fields: [audio], batch: {size: 9, sort: none}}", data, where)
}

func TestWhereKeepsTheRowsThatMeetAllConditions(t *testing.T) {
	f := scoredRows(t)
	for _, tt := range []struct{ data, where, keys string }{
		{"list", "{mos: {min: 3}}", "ac"},
		{"list", "{mos: {max: 3}}", "ab"},
		{"list", "{lang: de}", "ad"},
		{"list", "{lang: [en, fr], mos: {min: 3, max: 4.5}}", "c"},
		{"list", "{speaker: {not: [7]}}", "acd"},
		{"list", "{speaker: ['007', s]}", "ad"},
		{"list", "{ok: true}", "ad"},
		{"{path: list, keep: {mos: {type: number, default: 5}}}", "{mos: {min: 4}}", "cd"},
		{"{path: list, keep: {score: {type: number, from: mos}}}", "{score: [3.0, 4.50]}", "ac"},
		{"{path: list, set: {lang: en}}", "{lang: en}", "abcd"},
		{"[{path: list, keep: {x: {from: lang}}}, {path: e.wav, set: {x: it}}]", "{x: [en, it]}", "be"},
	} {
		if got := strings.Join(jobtest.ValidKeys(t, f.Open(filtered(tt.data, tt.where)).Batches(0)), ""); got != tt.keys {
			t.Errorf("%s of %s keeps %q, want %q", tt.where, tt.data, got, tt.keys)
		}
	}
}

func TestWhereReportsAValueThatItCannotCompare(t *testing.T) {
	run := scoredRows(t).Open(filtered("list", "{tokens: {min: 2}}"))
	if got := run.Unreadable(9); len(got) != 1 || !strings.Contains(got[0], `utterance "c": its tokens is "many"`) {
		t.Errorf("the unreadable rows are %q", got)
	}
}

func TestAnotherBoundFindsTheSameCatalog(t *testing.T) {
	f := scoredRows(t)
	first, second := f.Open(filtered("list", "{mos: {min: 3}}")), f.Open(filtered("list", "{mos: {max: 3}}"))
	if first.Catalog().Path() != second.Catalog().Path() || first.Catalog().Replaced() {
		t.Error("the catalog was built again")
	}
}

func TestABadWhereIsRefused(t *testing.T) {
	f := scoredRows(t)
	for where, phrase := range map[string]string{
		"{moss: {min: 3}}":        "filter.where.moss: no utterance has",
		"{mos: {min: 9}}":         "3 below filter.where.mos.min; 1 without a value for filter.where.mos",
		"{mos: {min: 3, max: 2}}": "is below min",
		"{mos: {least: 3}}":       "unknown key",
		"{mos: []}":               "nothing would be kept",
		"{mos: {}}":               "asks for nothing",
		"{audio: {min: 1}}":       "no utterance has a text or a number",
	} {
		f.Refuses(filtered("list", where), phrase)
	}
	f.Refuses(filtered("{path: list, keep: {mos: floats}}", "{mos: 3}"), "only text and numbers")
	f.Refuses(filtered("{path: list, keep: {mos: number}}", "{mos: high}"), "expected a number")
}
