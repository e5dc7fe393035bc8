package catalog

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/pkg/example"
)

var sampleSource = Source{Path: "/data/a.tar", Extent: Extent{Length: 9, Width: 2, Rate: 8000, PCM16: 1}, Location: Location{FileSize: 100, Offset: 10, Size: 50, Start: 3}}

func sampleFile(t testing.TB, source Source) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "catalog")
	w := NewWriter(path)
	defer w.Close()
	rows := []Row{{Key: "a", Origin: Origin{Line: 1}}, {Key: "b", Origin: Origin{Line: 3}}, {Key: "c"}}
	rows[0].SetSource("audio", Audio, source)
	rows[1].SetText("text", "")
	rows[2].SetText("text", "héllo")
	for i := range rows {
		if err := w.Add(&rows[i]); err != nil {
			t.Fatal(err)
		}
	}
	w.AddUnreadable("lost", "d is empty")
	if err := w.Commit(Header{Manifests: []string{"data.list"}}); err != nil {
		t.Fatal(err)
	}
	return path
}

func openSample(t *testing.T, source Source) *Catalog {
	t.Helper()
	c, err := Open(sampleFile(t, source))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func TestRowsComeBackWithTheColumnsTheyHad(t *testing.T) {
	c := openSample(t, sampleSource)
	if !slices.Equal(c.Columns, []Column{{Name: "audio", Kind: Audio}, {Name: "text", Kind: Text}}) || c.Len() != 3 {
		t.Fatalf("%d rows of %v", c.Len(), c.Columns)
	}
	if c.Source(0, 0) != sampleSource || c.Source(0, 1) != (Source{}) {
		t.Errorf("sources %+v and %+v", c.Source(0, 0), c.Source(0, 1))
	}
	for row, want := range []string{"", "", "héllo"} {
		if text, present := c.Text(1, RowID(row)); text != want || present != (row > 0) {
			t.Errorf("row %d has %q, %v", row, text, present)
		}
	}
	if c.Describe(1) != `data.list:3: utterance "b"` || c.Unreadable() != 1 || c.UnreadableKey(0) != "lost" || c.WhyUnreadable(0) != "d is empty" {
		t.Errorf("%s; %d unreadable", c.Describe(1), c.Unreadable())
	}
}

func TestTheDigestFollowsLengthsButNotPaths(t *testing.T) {
	moved, longer := sampleSource, sampleSource
	moved.Path, longer.Length = "/mnt/a.tar", 10
	if digest := openSample(t, sampleSource).Digest; digest != openSample(t, moved).Digest || digest == openSample(t, longer).Digest {
		t.Error("the digest must survive a move, and notice a new length")
	}
}

func catalogOf(t *testing.T, fills ...func(*Row)) *Catalog {
	t.Helper()
	path := filepath.Join(t.TempDir(), "catalog")
	w := NewWriter(path)
	defer w.Close()
	for _, fill := range fills {
		var row Row
		fill(&row)
		if err := w.Add(&row); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Commit(Header{}); err != nil {
		t.Fatal(err)
	}
	c, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func TestOptionalTextsHaveADigestOfTheirOwn(t *testing.T) {
	optional := func(speaker string) func(*Row) { return func(r *Row) { r.SetOptionalText("speaker", speaker) } }
	both := func(r *Row) {
		r.SetText("text", "hello")
		r.SetText("speaker", "ann")
	}
	without, with, other := catalogOf(t, func(*Row) {}, both), catalogOf(t, optional("bob"), both), catalogOf(t, optional("eve"), both)
	if with.Digest != without.Digest {
		t.Error("an optional text, or the order of columns that it causes, changes the digest")
	}
	if with.OptionalDigest(0) == other.OptionalDigest(0) || with.OptionalDigest(1) != "" || without.OptionalDigest(1) != "" {
		t.Errorf("the optional digests are %q, %q and %q", with.optionalDigests, other.optionalDigests, without.optionalDigests)
	}
}

func TestAnUnfitTextGivesItsReason(t *testing.T) {
	fit := func(r *Row) { r.SetText("text", "hello") }
	usual, c := catalogOf(t, fit, fit), catalogOf(t, func(r *Row) { r.SetUnfitText("text", "hello", "it overhangs") }, fit)
	_, unfitPresent := c.Text(0, 0)
	reason := c.WhyAbsent(0, 0)
	text, present := c.Text(0, 1)
	if reason != "it overhangs" || unfitPresent || text != "hello" || !present {
		t.Errorf("got %q, %v and %q, %v", reason, unfitPresent, text, present)
	}
	if c.Digest != usual.Digest || c.OptionalDigest(0) == "" {
		t.Error("only the optional digest must tell of an unfit text")
	}
}

func TestAMixComesBackFromACatalogAndItsDigestCoversAllButItsPaths(t *testing.T) {
	describe := func(change func(outer, inner *Track)) (Mix, Source) {
		file := Source{Path: "/b.wav", Extent: Extent{Length: 8000, Width: 2, Rate: 8000, Channel: 2}, Location: Location{FileSize: 7, Start: 30}}
		inner := Track{Source: file, Length: 4000, Operations: []Operation{
			{Kind: example.Resample, Length: 4000, From: 2, To: 1}, {Kind: example.Scale, Length: 4000, Factor: 0.5},
			{Kind: example.Reverberate, Length: 4000, Response: file, KeepsEnergy: true},
		}}
		outer := Track{Offset: 9, Length: 4000, Operations: []Operation{}, Gain: example.Gain{SNR: -3.5, HasSNR: true, Muted: true}}
		change(&outer, &inner)
		outer.Source = Mixed(Mix{Length: 4000, Fill: -2, Tracks: []Track{inner}}, Extent{Width: 1, Rate: 4000})
		mix := Mix{Joining: example.Summed, Length: 4009, Tracks: []Track{outer}}
		return mix, Mixed(mix, outer.Source.Extent)
	}
	digests := map[string]string{}
	for name, change := range map[string]func(outer, inner *Track){
		"nothing":  func(_, _ *Track) {},
		"snr":      func(outer, _ *Track) { outer.SNR++ },
		"offset":   func(outer, _ *Track) { outer.Offset-- },
		"channel":  func(_, inner *Track) { inner.Source.Channel = 1 },
		"factor":   func(_, inner *Track) { inner.Operations[1].Factor = 2 },
		"response": func(_, inner *Track) { inner.Operations[2].Response.Start++ },
		"path":     func(_, inner *Track) { inner.Source.Path = "/moved.wav" },
	} {
		mix, source := describe(change)
		c := catalogOf(t, func(r *Row) { r.SetSource("audio", Audio, source) })
		if stored := c.Source(0, 0); stored != source || !reflect.DeepEqual(stored.Mix(), mix) {
			t.Errorf("with another %s, the mix comes back as %+v", name, stored.Mix())
		}
		digests[name] = c.Digest
	}
	for name, digest := range digests {
		if same := digest == digests["nothing"]; same != (name == "nothing" || name == "path") {
			t.Errorf("with another %s, the digest is the same: %t", name, same)
		}
	}
}

func TestAColumnKeepsItsKind(t *testing.T) {
	w := NewWriter(filepath.Join(t.TempDir(), "catalog"))
	defer w.Close()
	var row Row
	row.SetSource("input", Audio, sampleSource)
	row.SetSource("input", Frames, sampleSource)
	if err := w.Add(&row); err == nil || !strings.Contains(err.Error(), "its input is frames") {
		t.Errorf("got %v", err)
	}
}

func TestATornCatalogIsNoticed(t *testing.T) {
	data, err := os.ReadFile(sampleFile(t, sampleSource))
	if err != nil {
		t.Fatal(err)
	}
	for cut := 8; cut < len(data); cut += 8 {
		for _, torn := range [][]byte{data[:cut], data[cut:]} {
			if _, err := parse(torn, bytes.NewReader(torn)); err == nil {
				t.Fatalf("%d of %d bytes pass", len(torn), len(data))
			}
		}
	}
}

func TestEveryChangedByteOfASmallCatalogIsNoticed(t *testing.T) {
	data, err := os.ReadFile(sampleFile(t, sampleSource))
	if err != nil {
		t.Fatal(err)
	}
	for i := range data {
		data[i] ^= 1
		if _, err := parse(data, bytes.NewReader(data)); err == nil {
			t.Errorf("byte %d of %d went unnoticed", i, len(data))
		}
		data[i] ^= 1
	}
}

func FuzzParse(f *testing.F) {
	data, err := os.ReadFile(sampleFile(f, sampleSource))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parse(slices.Clone(data), bytes.NewReader(data))
		for row := 0; err == nil && row < c.Len(); row++ {
			for column := range EachColumn(c.Columns) {
				if text, _ := c.Text(column, RowID(row)); len(text)+len(c.Key(RowID(row))) > len(data) {
					t.Errorf("%s is longer than its file", c.Describe(RowID(row)))
				}
			}
		}
	})
}

// A dependency that came back under another name would make its catalog stale at every open.
func TestADependencyKeepsAPathThatIsNotUTF8(t *testing.T) {
	path := filepath.Join(t.TempDir(), "catalog")
	want := []Dependency{
		{Path: "/data/\xd3\xef\xd2\xf4.wav", Info: FileVersion{Size: 9, Modified: 1, Touched: 2, Inode: 3}},
		{Path: "/data/语音", Info: FileVersion{Folder: true}},
		{Path: "/data/a.tar", Refused: ByteRange{512, 7}},
	}
	w := NewWriter(path)
	defer w.Close()
	for _, dependency := range want {
		w.AddDependency(dependency)
	}
	if err := w.Commit(Header{}); err != nil {
		t.Fatal(err)
	}
	c, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	var got []Dependency
	for i := range c.Dependencies() {
		got = append(got, c.Dependency(i))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestAnUnwritableFolderIsNamedWithItsMend(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "missing")
	w := NewWriter(filepath.Join(folder, "catalog"))
	defer w.Close()
	if err := w.Commit(Header{}); err == nil || !strings.Contains(err.Error(), folder) || !strings.Contains(err.Error(), "--cache") {
		t.Errorf("got %v", err)
	}
}
