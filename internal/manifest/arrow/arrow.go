// Package arrow reads tables in Arrow's IPC format, as a stream or as a file, which is how Hugging Face's datasets saves them.
//
// [Open] reads the schema, and [Reader.Next] the metadata of one batch of rows after another. A [Column] reads a
// buffer only when one of its values is asked for, and can say where a binary value lies without reading it. So the
// audio of a table is never loaded. No error names the file, which only the caller knows.
package arrow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	fileMagic = "ARROW1\x00\x00"
	// continuation precedes each message's size.
	continuation     = 0xFFFFFFFF
	maxMetadataBytes = 64 << 20
)

// The kinds of message, and the numbers of the fields in their tables.
const (
	schemaMessage, dictionaryMessage, batchMessage                             = 1, 2, 3
	messageKind, messageHeader, messageBodySize                                = 1, 2, 3
	dictionaryID, dictionaryBatch, dictionaryIsDelta                           = 0, 1, 2
	batchRows, batchNodes, batchBuffers, batchCompression, batchBuffersOfViews = 0, 1, 2, 3, 4
)

var (
	errDamaged  = errors.New("it is damaged, or no Arrow file: copy it again")
	errCutShort = errors.New("it is cut short: copy it again")
)

// Reader goes through a table's batches in order. It serves one goroutine.
type Reader struct {
	Fields []*Field

	src io.ReaderAt
	// next is where the next message starts.
	next, size int64
	// encoded has a field for each dictionary, and dictionaries their latest values.
	encoded      map[int64]*Field
	dictionaries map[int64][]string
}

// A message is its metadata, and the place of its body.
type message struct {
	kind   int64
	header table
	body   buffer
}

// Open reads the schema of a table of the given size.
func Open(src io.ReaderAt, size int64) (*Reader, error) {
	r := &Reader{src: src, size: size, encoded: map[int64]*Field{}, dictionaries: map[int64][]string{}}
	start, err := r.read(0, int64(len(fileMagic)))
	if err != nil {
		return nil, err
	}
	if bytes.Equal(start, []byte(fileMagic)) {
		r.next = int64(len(fileMagic))
	}
	schema, err := r.nextMessage()
	switch {
	case errors.Is(err, io.EOF), err == nil && schema.kind != schemaMessage:
		return nil, errDamaged
	case err != nil:
		return nil, err
	case schema.header.number(schemaEndianness, 2) != 0:
		return nil, errors.New("it was saved on a big-endian machine, which is not read: save it as Parquet")
	}
	r.Fields, err = (&schemaReader{encoded: r.encoded}).readAll(schema.header.tables(schemaFields), 0)
	if schema.header.buffer.damaged {
		return nil, errDamaged
	}
	return r, err
}

func (r *Reader) read(offset, size int64) ([]byte, error) {
	if size > r.size-offset {
		return nil, errCutShort
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(r.src, offset, size), data); err != nil {
		return nil, fmt.Errorf("reading at byte %d: %w", offset, err)
	}
	return data, nil
}

// nextMessage returns io.EOF at the marker that ends the table. Without one, rows may have been lost.
func (r *Reader) nextMessage() (m message, err error) {
	prefix, err := r.read(r.next, 8)
	if err != nil {
		return m, err
	}
	r.next += int64(len(prefix))
	size := int64(le.Uint32(prefix[4:]))
	switch {
	case le.Uint32(prefix) != continuation || size > maxMetadataBytes:
		return m, errDamaged
	case size == 0:
		return m, io.EOF
	}
	metadata, err := r.read(r.next, size)
	if err != nil {
		return m, err
	}
	root := (&flatBuffer{data: metadata}).root()
	m = message{kind: root.number(messageKind, 1), header: root.table(messageHeader), body: buffer{offset: r.next + size, size: root.number(messageBodySize, 8)}}
	switch {
	case root.buffer.damaged || m.body.size < 0:
		return m, errDamaged
	case m.body.size > r.size-m.body.offset:
		return m, errCutShort
	}
	r.next = m.body.offset + m.body.size
	return m, nil
}

// Next returns the next batch, or io.EOF after the last.
func (r *Reader) Next() (*Batch, error) {
	for {
		m, err := r.nextMessage()
		switch {
		case err != nil:
			return nil, err
		case m.kind == batchMessage:
			return r.newBatch(m.header, m.body, r.Fields)
		case m.kind != dictionaryMessage:
			return nil, errDamaged
		}
		if err := r.readDictionary(m); err != nil {
			return nil, err
		}
	}
}

func (r *Reader) readDictionary(m message) error {
	id := m.header.number(dictionaryID, 8)
	if r.encoded[id] == nil {
		return errDamaged
	}
	plain := *r.encoded[id]
	plain.index = nil
	if plain.Kind == Unread || plain.Kind == Null {
		return nil
	}
	b, err := r.newBatch(m.header.table(dictionaryBatch), m.body, []*Field{&plain})
	if err != nil {
		return err
	}
	var values []string
	if m.header.number(dictionaryIsDelta, 1) != 0 {
		values = r.dictionaries[id]
	}
	for i := 0; i < b.Rows && b.err == nil; i++ {
		values = append(values, b.Columns[0].Text(i))
	}
	r.dictionaries[id] = values
	return b.err
}
