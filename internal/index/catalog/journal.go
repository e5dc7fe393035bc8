package catalog

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
)

// A journal is a run of records: a CRC-32C of the rest and the value's size as
// uint32, the key as uint64, then the value. Its version is in its file's name.
const recordHeaderSize = 16

// Journal keeps what indexing has learnt, so that a later scan need not learn it
// again. It only grows during a scan, and whatever a crash tore off its end is
// dropped. It is safe for concurrent use. Processes that have it open at one time
// may lose each other's records, but never take a wrong one: each is checked as it is read.
type Journal struct {
	file *os.File
	// entries lists the records of earlier scans, by key and then by age. They end at earlier.
	entries []journalEntry
	earlier int64
	// wanted marks the entries that this scan has recalled, which Prune keeps.
	wanted []atomic.Bool

	mu    sync.Mutex
	added *bufio.Writer
}

type journalEntry struct {
	key          uint64
	offset, size int64
}

// OpenJournal opens or makes a journal. With forget, it starts empty.
func OpenJournal(path string, forget bool) (*Journal, error) {
	file, err := cachedir.OpenFile(path, os.O_APPEND)
	if err != nil {
		return nil, err
	}
	j := &Journal{file: file, added: bufio.NewWriterSize(file, 64<<10)}
	info, err := file.Stat()
	if err == nil && !forget {
		j.listEntries(info.Size())
	}
	if err == nil && j.earlier < info.Size() {
		err = file.Truncate(j.earlier)
	}
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// listEntries lists the records up to the first damaged one.
func (j *Journal) listEntries(fileSize int64) {
	in := bufio.NewReaderSize(io.NewSectionReader(j.file, 0, fileSize), 1<<20)
	for record := []byte(nil); ; {
		header, err := in.Peek(recordHeaderSize)
		if err != nil {
			break
		}
		entry := journalEntry{binary.LittleEndian.Uint64(header[8:]), j.earlier, recordHeaderSize + int64(binary.LittleEndian.Uint32(header[4:]))}
		if entry.size > fileSize-entry.offset {
			break
		}
		record = slices.Grow(record[:0], int(entry.size))[:entry.size]
		if _, err := io.ReadFull(in, record); err != nil || !entry.describes(record) {
			break
		}
		j.entries, j.earlier = append(j.entries, entry), j.earlier+entry.size
	}
	slices.SortFunc(j.entries, func(a, b journalEntry) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.offset, b.offset)) })
	j.wanted = make([]atomic.Bool, len(j.entries))
}

func (e journalEntry) describes(record []byte) bool {
	return crc32.Checksum(record[4:], castagnoli) == binary.LittleEndian.Uint32(record) && binary.LittleEndian.Uint64(record[8:]) == e.key
}

// record returns nil if another process has cut the record off, or written over it.
func (j *Journal) record(entry journalEntry) []byte {
	record := make([]byte, entry.size)
	if _, err := j.file.ReadAt(record, entry.offset); err != nil || !entry.describes(record) {
		return nil
	}
	return record
}

// Recall offers accept the latest value that an earlier scan gave to key, and
// reports whether it was taken.
func (j *Journal) Recall(key uint64, accept func(value []byte) bool) bool {
	i := sort.Search(len(j.entries), func(i int) bool { return j.entries[i].key > key }) - 1
	if i < 0 || j.entries[i].key != key {
		return false
	}
	if record := j.record(j.entries[i]); record == nil || !accept(record[recordHeaderSize:]) {
		return false
	}
	j.wanted[i].Store(true)
	return true
}

// Add records a value for later scans. Flush reports a failure.
func (j *Journal) Add(key uint64, value []byte) {
	record := make([]byte, 4, recordHeaderSize+len(value))
	record = binary.LittleEndian.AppendUint32(record, uint32(len(value)))
	record = append(binary.LittleEndian.AppendUint64(record, key), value...)
	binary.LittleEndian.PutUint32(record, crc32.Checksum(record[4:], castagnoli))
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(record) > j.added.Available() {
		_ = j.added.Flush() // Another process's records may come between two writes, so each holds whole ones.
	}
	_, _ = j.added.Write(record)
}

// Flush makes what was added outlive the process.
func (j *Journal) Flush() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.added.Flush()
}

// Prune ends a complete scan; only Close may follow. If most earlier records were not recalled, it drops those.
func (j *Journal) Prune() error {
	var kept []journalEntry
	for i, entry := range j.entries {
		if j.wanted[i].Load() {
			kept = append(kept, entry)
		}
	}
	if err := j.Flush(); err != nil || 2*len(kept) >= len(j.entries) {
		return err
	}
	// The records of this scan are all kept.
	if _, err := j.file.Seek(j.earlier, io.SeekStart); err != nil {
		return err
	}
	return replace(j.file.Name(), func(out *os.File) error {
		buffered := bufio.NewWriter(out)
		for _, entry := range kept {
			_, _ = buffered.Write(j.record(entry))
		}
		_, err := io.Copy(buffered, j.file)
		return errors.Join(err, buffered.Flush())
	})
}

// Close flushes the journal and frees it.
func (j *Journal) Close() error { return errors.Join(j.Flush(), j.file.Close()) }
