package catalog

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func withJournal(t *testing.T, path string, use func(j *Journal) error) {
	t.Helper()
	j, err := OpenJournal(path, false)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(use(j), j.Close()); err != nil {
		t.Fatal(err)
	}
}

func recalled(j *Journal, keys ...uint64) string {
	values := make([]string, len(keys))
	for i, key := range keys {
		j.Recall(key, func(value []byte) bool { values[i] = string(value); return true })
	}
	return strings.Join(values, ",")
}

func TestAJournalOutlivesATornEndAndDropsWhatIsUnwanted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	require := func(j *Journal, want string, keys ...uint64) {
		t.Helper()
		if got := recalled(j, keys...); got != want {
			t.Errorf("keys %v have %q, want %q", keys, got, want)
		}
	}
	withJournal(t, path, func(j *Journal) error {
		for i, value := range []string{"old", "b", "c", "a", "torn"} {
			j.Add([]uint64{1, 2, 3, 1, 4}[i], []byte(value))
		}
		return j.Flush()
	})
	if err := os.Truncate(path, 5*recordHeaderSize+9); err != nil {
		t.Fatal(err)
	}
	withJournal(t, path, func(j *Journal) error {
		require(j, "a,b,c,", 1, 2, 3, 4)
		j.Add(4, []byte("d"))
		return j.Prune()
	})
	withJournal(t, path, func(j *Journal) error {
		require(j, "b,d", 2, 4)
		j.Add(5, []byte("e"))
		return j.Prune()
	})
	withJournal(t, path, func(j *Journal) error {
		require(j, ",b,,d,e", 1, 2, 3, 4, 5)
		return nil
	})
}

func TestProcessesThatShareAJournalWithoutALockTakeNoWrongRecord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	long := strings.Repeat("x", 40_000) // Two of them do not fit in one write.
	withJournal(t, path, func(first *Journal) error {
		first.Add(1, []byte(long))
		first.Add(2, []byte(long))
		withJournal(t, path, func(second *Journal) error {
			second.Add(3, []byte("c"))
			return nil
		})
		return nil
	})
	withJournal(t, path, func(reader *Journal) error {
		if got := recalled(reader, 1, 2, 3); got != long+","+long+",c" {
			t.Errorf("the records have %d bytes", len(got))
		}
		rebuilder, err := OpenJournal(path, true)
		if err != nil {
			return err
		}
		rebuilder.Add(9, []byte(long))
		err = rebuilder.Close()
		if got := recalled(reader, 1, 2, 3); got != ",," {
			t.Errorf("records that were written over give %.20q", got)
		}
		return err
	})
}

func FuzzJournal(f *testing.F) {
	f.Add(make([]byte, 40))
	f.Add([]byte("\x00\x00\x00\x00\xff\xff\xff\xff01234567"))
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "journal")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		withJournal(t, path, func(j *Journal) error {
			if j.earlier > int64(len(data)) || int64(len(j.entries))*recordHeaderSize > j.earlier {
				t.Errorf("%d records in %d of %d bytes", len(j.entries), j.earlier, len(data))
			}
			return nil
		})
	})
}
