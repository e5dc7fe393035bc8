package text

import (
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

func TestTableFiles(t *testing.T) {
	table := must(ParseTable([]byte(byteOrderMark + "a 3\r\n\r\n\u3000\t7 \r\na 4")))
	if table.id("a") != 4 || table.id("\u3000") != 7 || table.size != 8 || !slices.Equal(table.repeated, []string{"a"}) {
		t.Errorf("ParseTable() = %+v", table)
	}
	if got := must(ParseVocabulary([]byte(byteOrderMark + "a 10\r\nb\r\n\r\n"))); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("ParseVocabulary() = %q", got)
	}
	if got := must(ParseList([]byte(byteOrderMark + "[A] \r\n\r\n{B C}"))); !slices.Equal(got, []string{"[A]", "{B C}"}) {
		t.Errorf("ParseList() = %q", got)
	}
	for _, bad := range []string{"b", "b x", "b -1", "b c 1", "b 99999999999", "\xff 1"} {
		if _, err := ParseTable([]byte("a 0\n" + bad)); err == nil || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("ParseTable(%q): error = %v, want line 2", bad, err)
		}
	}
	if _, err := ParseVocabulary([]byte("a\rb\r")); err == nil || !strings.Contains(err.Error(), "carriage return") {
		t.Errorf("lines that end in CR alone: error = %v", err)
	}
	if _, err := ParseVocabulary([]byte("a\n\nb")); err == nil || !strings.Contains(err.Error(), "line 2 is blank") {
		t.Errorf("a blank line between symbols: error = %v", err)
	}
}

func TestSymbols(t *testing.T) {
	name := must(NewEncoder(Options{Units: Words, Table: must(ParseTable([]byte("c 0\nb 2\na 2")))})).Symbols()
	if got := name(0) + name(1) + name(2); got != "c1a" {
		t.Errorf("the ids 0 to 2 are named %q", got)
	}
}

func modelEncoders() map[string]*Encoder {
	encoders := map[string]*Encoder{}
	for name, data := range map[string][]byte{"unigram": unigramModel, "bpe": bpeModel, "json": []byte(testJSON), "bytes": []byte(byteLevelJSON)} {
		encoders[name] = must(NewEncoder(Options{Units: Pieces, Model: must(ParseModel(data))}))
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
