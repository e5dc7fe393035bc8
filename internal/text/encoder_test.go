package text

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestSplitting(t *testing.T) {
	model := must(ParseModel(unigramModel))
	special := []string{"[N]", "{A B}"}
	tests := []struct {
		options    Options
		text, want string
	}{
		{Options{Units: Characters, Space: "▁"}, "a 中\t", "a|▁|中|\t"},
		{Options{Units: Words}, " a\u3000b\x1fc ", "a|b|c"},
		{Options{Units: Fields, Separator: " "}, "a  b", "a||b"},
		{Options{Units: Whole}, "a b", "a b"},
		{Options{Units: Pieces, Model: model, HanApart: true}, "ab中 文a", "▁ab|中|文|▁a"},
		{Options{Units: Characters, Space: "_", Special: special}, "a b [N] {A B} <x>", "a|_|b|[N]|{A B}|<|x|>"},
		{Options{Units: Words, Special: special}, "[[N]] []x <a[N]> {", "[|[N]|]|[]x|<a[N]>|{"},
		{Options{Units: Fields, Separator: " ", Special: []string{}}, "a [x] b", "a|[x]|b"},
		{Options{Units: Pieces, Model: model, Special: special}, "a[N] ab", "▁a|[N]|▁ab"},
	}
	for _, tt := range tests {
		if got := symbolsOf(tt.options.splitter(), tt.text); got != tt.want {
			t.Errorf("%s of %q = %q, want %q", tt.options.Units, tt.text, got, tt.want)
		}
	}
}

func TestUpperUsesTheFullMapping(t *testing.T) {
	if got, want := upper("straße ﬁ ŉ ǆ 中ς"), "STRASSE FI ʼN Ǆ 中Σ"; got != want {
		t.Errorf("upper() = %q, want %q", got, want)
	}
}

const byteOrderMark = "\uFEFF"

func TestReadTable(t *testing.T) {
	for file, want := range map[string]map[string]int32{
		byteOrderMark + "a 3\r\n\r\n\u3000\t7 \r\n a 4": {"a": 4, "\u3000": 7},
		"a 0\rb 1\r":              {"a": 0, "b": 1},
		"\xff\xfea\x00 \x001\x00": {"a": 1},
		"a 0\n  1":                {"a": 0, " ": 1},
		"a 0\n 1":                 {"a": 0, " ": 1},
		" \t1\nNew York\t2\n":     {" ": 1, "New York": 2},
	} {
		if got, err := ReadTable("units", []byte(file)); err != nil || !maps.Equal(got.ids, want) {
			t.Errorf("ReadTable(%q) = %+v, %v, want %v", file, got, err, want)
		}
	}
	if table := must(ReadTable("units", []byte("a 3\nb 7\na 4"))); table.size != 8 || !slices.Equal(table.repeated, []string{"a"}) {
		t.Errorf("ReadTable() = %+v", table)
	}
	for _, bad := range []string{"b", "1", "\t1", "b x", "b -1", "b c 1", "b\tc\t1", "b 99999999999", "\xff 1"} {
		if _, err := ReadTable("units", []byte("a 0\n"+bad)); err == nil || !strings.HasPrefix(err.Error(), "units:2: ") {
			t.Errorf("ReadTable(%q): error = %v, want line 2", bad, err)
		}
	}
}

func TestReadVocabulary(t *testing.T) {
	for _, tt := range []struct {
		units Units
		file  string
		want  []string
	}{
		{Characters, byteOrderMark + "a 10\r\nb\r\n\r\n", []string{"a", "b"}},
		{Characters, "a\r \r", []string{"a", " "}},
		{Characters, "  10\na 9", []string{" ", "a"}},
		{Pieces, "<unk>\t0\n▁a\t-1.5\n \t-2\n", []string{"<unk>", "▁a", " "}},
		{Words, "read R IY D", []string{"read"}},
		{Whole, "Dog\nDog bark \nBaby cry\t7", []string{"Dog", "Dog bark", "Baby cry"}},
		{Whole, "Class 1\nClass 2", []string{"Class 1", "Class 2"}},
		{Whole, "Gemini\nApollo 11\nSoyuz", []string{"Gemini", "Apollo 11", "Soyuz"}},
		{Whole, "<pad>\n<s>\nann 12", []string{"<pad>", "<s>", "ann"}},
		{Whole, "<unk>\nann 12\nbob 7", []string{"<unk>", "ann", "bob"}},
	} {
		if got, err := ReadVocabulary("vocab", []byte(tt.file), tt.units, nil, nil); err != nil || !maps.Equal(got.ids, NewTable(tt.want, nil, nil).ids) {
			t.Errorf("%s of %q = %+v, %v, want %q", tt.units, tt.file, got, err, tt.want)
		}
	}
	for _, bad := range []string{"", "\t1", " b", "\xff"} {
		if _, err := ReadVocabulary("vocab", []byte("a\n"+bad+"\nc"), Words, nil, nil); err == nil || !strings.HasPrefix(err.Error(), "vocab:2: ") {
			t.Errorf("the line %q: error = %v, want line 2", bad, err)
		}
	}
}

func TestAByteOrderMarkWithinATable(t *testing.T) {
	const mark = byteOrderMark
	want := map[string]int32{"a": 0, mark: 1, mark + "a": 2, mark + "b": 3, "b": 3}
	if got := must(ReadTable("units", []byte(mark+"a 0\n"+mark+" 1\n"+mark+"\n"+mark+"a 2\n"+mark+"b 3"))); !maps.Equal(got.ids, want) {
		t.Errorf("ReadTable() = %#v, want %#v", got.ids, want)
	}
	if got := must(ReadVocabulary("vocab", []byte(mark+"a\n"+mark+"\n"+mark+"a\n"+mark+"b"), Words, nil, nil)); !maps.Equal(got.ids, want) {
		t.Errorf("ReadVocabulary() = %#v, want %#v", got.ids, want)
	}
}

func TestFilesThatAreNoTableOfIDs(t *testing.T) {
	const (
		counts      = "| 94802\nE 51860\nT 38431\nA 33152\nO 31495\nN 28855\nI 28794\nH 27187\nS 26071\nR 23546"
		reversedIDs = "j 109\ni 108\nh 107\ng 106\nf 105\ne 104\nd 103\nc 102\nb 101\na 100"
	)
	for file, want := range map[string]string{
		counts:              "fall from 94802 to 23546, so they are counts",
		"{\n\"a\": 0,\n}":   "units:3: invalid character",
		`{"a": 0.5}`:        `"a" has 0.5, which is not an id`,
		`{"eng": {"a": 0}}`: `a vocabulary under "eng"`,
		`{"model": {}}`:     "name it under tokenizer",
		`{}`:                "lists no symbols",
		reversedIDs:         "<nil>",
		"{ 0\n} 1":          "<nil>",
	} {
		if _, err := ReadTable("units", []byte(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("ReadTable(%q): error = %v, want %s", file, err, want)
		}
	}
}

func TestRevisedComparesTheIDsOfBothReadings(t *testing.T) {
	table := must(ReadVocabulary("classes", []byte("<unk>\nCat\nDog\nDog bark\nBaby cry"), Whole, nil, nil))
	e := must(NewEncoder(Options{Units: Whole, Table: table}))
	// Read up to the first space, Dog has the id 3 and Baby is a class.
	for class, want := range map[string]bool{"Cat": false, "Owl": false, "Dog": true, "Dog bark": true, "Baby": true} {
		if ids, _, err := e.Encode(nil, class); err != nil || e.Revised(class, ids) != want {
			t.Errorf("%s has the ids %v, %v; want revised = %t", class, ids, err, want)
		}
	}
}

func TestReadList(t *testing.T) {
	if got := must(ReadList("list", []byte(byteOrderMark+"[A] \r\n\r\n{B C}\rd"))); !slices.Equal(got, []string{"[A]", "{B C}", "d"}) {
		t.Errorf("ReadList() = %q", got)
	}
}

func TestCoverage(t *testing.T) {
	e := must(NewEncoder(Options{Units: Pieces, Model: must(ParseModel(unigramModel))}))
	for text, want := range map[string]Coverage{"ab c": {0, 3}, "XYZ UVW": {2, 2}, "aX Y": {2, 3}} {
		if _, got, err := e.Encode(nil, text); got != want || err != nil {
			t.Errorf("%q has %+v, %v, want %+v", text, got, err, want)
		}
	}
}

func TestSymbols(t *testing.T) {
	name := must(NewEncoder(Options{Units: Words, Table: must(ReadTable("units", []byte("c 0\nb 2\na 2")))})).Symbols()
	if got := name(0) + name(1) + name(2); got != "c1a" {
		t.Errorf("the ids 0 to 2 are named %q", got)
	}
}

func modelEncoders() map[string]*Encoder {
	encoders := map[string]*Encoder{}
	for name, data := range map[string][]byte{"unigram": unigramModel, "bpe": bpeModel, "json": []byte(testJSON), "bytes": []byte(byteLevelJSON)} {
		encoders[name] = must(NewEncoder(Options{Units: Pieces, Model: must(ParseModel(data)), AllowUnknown: true}))
	}
	return encoders
}

func TestEncodersAreSafeToShare(t *testing.T) {
	var wg sync.WaitGroup
	for name, e := range modelEncoders() {
		for n := range 4 {
			s := strings.Repeat("abc aab x", 1+20*n)
			want, _, _ := e.Encode(nil, s)
			wg.Go(func() {
				for range 50 {
					if got, _, err := e.Encode(nil, s); err != nil || len(got) == 0 || !slices.Equal(got, want) {
						t.Errorf("%s: Encode() = %v, %v, want %v", name, got, err, want)
					}
				}
			})
		}
	}
	wg.Wait()
}

func TestTextLimit(t *testing.T) {
	for name, e := range modelEncoders() {
		longest := strings.Repeat("ab", maxTextBytes/2)
		if ids, _, err := e.Encode(nil, longest); err != nil || len(ids) != maxTextBytes/2 {
			t.Errorf("%s: %d ids, %v", name, len(ids), err)
		}
		if _, _, err := e.Encode(nil, longest+"a"); err == nil {
			t.Errorf("%s accepted a text over the limit", name)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	for name, e := range modelEncoders() {
		for size, s := range map[string]string{"line": strings.Repeat("ab aab abba ", 15), "1MB-word": strings.Repeat("aab", 333333)} {
			b.Run(name+"/"+size, func(b *testing.B) {
				b.SetBytes(int64(len(s)))
				b.ReportAllocs()
				var ids []int64
				for b.Loop() {
					ids, _, _ = e.Encode(ids[:0], s)
				}
			})
		}
	}
}
