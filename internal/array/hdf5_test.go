package array

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
)

func TestHDF5Paths(t *testing.T) {
	data := fixture(t, "numbers.h5")
	for _, path := range []string{"compact", "hard", "a/b/c", "/a//b/./c", "a/loop/loop/b/c"} {
		wantPattern(t, findHDF5, data, path, 'i', 3, 5)
	}
	wantRefusals(t, findHDF5, data, map[string]string{
		"": "is a group", "a/b": "is a group", "hard/x": `group "hard": it is not a group`,
		"a/x/c": `group "a/x": not found`, "nothing/x": "not found", "har": "not found", "hard2": "not found",
		"A": "not found", "zzz": "not found", "hard\x00": "not found",
		"bool": "bool datatypes", "complex": "complex datatypes", "string": "string datatypes", "structured": "compound",
	})
	wantPattern(t, findHDF5, fixture(t, "userblock.h5"), "a/b", 'i', 3, 5)
}

func TestHDF5FindsEveryGroupConcurrently(t *testing.T) {
	data := fixture(t, "groups.h5")
	if !bytes.Contains(data, []byte("TREE\x00\x01")) {
		t.Fatal("the fixture's B-tree has only one level")
	}
	src := bytes.NewReader(data)
	h, err := OpenHDF5(src, src.Size())
	must(t, err)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range int64(300) {
				got := []int64{-1}
				ref, err := h.Find(fmt.Sprintf("u%d/audio", i))
				if err == nil {
					err = new(Reader).Ints(src, ref, 0, got)
				}
				if err != nil || got[0] != i {
					t.Errorf("group %d holds %v, error %v", i, got, err)
				}
				_, err = h.Find(fmt.Sprintf("u%d!/audio", i))
				wantInvalid(t, err, "not found")
			}
		})
	}
	wg.Wait()
}

func TestHDF5NamesTheFeatureThatItLacks(t *testing.T) {
	data := fixture(t, "features.h5")
	wantPattern(t, findHDF5, data, "plain", 'i', 3, 5)
	wantRefusals(t, findHDF5, data, map[string]string{
		"chunked": "chunked storage", "gzip": "compression", "external": "external storage",
		"virtual": "virtual datasets", "unwritten": "never written", "vast": "never written",
		"ordered/x": "track_order", "unicode/日本": "outside ASCII", "linked/x": "external links",
		"soft": "soft links", "null": "null dataspace", "text": "variable-length",
		"type": "not a dataset", "committed": "committed (shared)", "narrow": "10-bit integer",
	})
	wantRefusals(t, findHDF5, fixture(t, "latest.h5"), map[string]string{"a/b": "superblock version 3"})
	wantRefusals(t, findHDF5, fixture(t, "v1.npy"), map[string]string{"a/b": "not an HDF5 file"})
}

func TestHDF5Damage(t *testing.T) {
	// at finds the first occurrence of a structure.
	at := func(data []byte, start string) int {
		i := bytes.Index(data, []byte(start))
		if i < 0 {
			t.Fatalf("the fixture lacks %q", start)
		}
		return i
	}
	const shape = "\x03\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00"
	for cause, damage := range map[string]func(data []byte){
		"cycle of continuation blocks": func(data []byte) {
			message := at(data, "\x10\x00\x10\x00\x00\x00\x00\x00")
			le.PutUint64(data[message+8:], uint64(message))
			le.PutUint64(data[message+16:], 24)
		},
		"bad B-tree node": func(data []byte) { // It becomes its own child.
			node := at(data, "TREE")
			data[node+5] = 1
			le.PutUint64(data[node+32:], uint64(node))
		},
		"bad SNOD signature": func(data []byte) { data[at(data, "SNOD")] = 0 },
		"heap of names":      func(data []byte) { le.PutUint64(data[at(data, "HEAP")+8:], 1) },
		"it points to":       func(data []byte) { le.PutUint16(data[at(data, "SNOD")+6:], 0xffff) },
		"past the limit":     func(data []byte) { le.PutUint64(data[at(data, shape):], 1<<62) },
		"needs 40 bytes":     func(data []byte) { data[at(data, shape)] = 4 },
	} {
		data := fixture(t, "small.h5")
		damage(data)
		wantRefusals(t, findHDF5, data, map[string]string{"a/b": cause})
	}
	for _, name := range []string{"small.h5", "userblock.h5"} {
		data := fixture(t, name)
		wantRefusals(t, findHDF5, data[:len(data)-1], map[string]string{"a/b": "HDF5 file is cut short"})
	}
}
