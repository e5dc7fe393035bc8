package manifest

import (
	"archive/tar"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/base/textfile"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	npyExtension, lilcomExtension = ".npy", ".llc"

	tarBlock = 512
	// A tar is written in records. Those who choose another size than the usual take a power of two.
	usualRecord   = 20 * tarBlock
	largestRecord = 1 << 20
)

// A member is a file inside a tar, which is read in place by its offset.
type member struct {
	name         string
	offset, size int64
	// plain is false for a link or a sparse file.
	plain bool
}

// An archive is an open tar file.
type archive struct {
	storage.File
	scan *scan
	// path is that of the unpacked copy, if the tar was compressed.
	path    string
	members []member
}

// openTar lists a tar file's members, folders aside. The caller closes it.
func (s *scan) openTar(path string) (*archive, error) {
	file, plainPath, err := s.openPlain(path)
	if err != nil {
		return nil, err
	}
	members, err := s.tarMembers(file, plainPath, func() ([]member, error) {
		return listTar(io.NewSectionReader(file, 0, file.Info().Size))
	})
	if err != nil {
		file.Close()
		if _, fromStorage := errors.AsType[*storage.Error](err); fromStorage {
			return nil, err
		}
		return nil, fmt.Errorf("%s is not a whole tar file: %w: copy it again, or leave it out", path, err)
	}
	if len(members) == 0 {
		s.note("%s holds no file", path)
	}
	return &archive{File: file, scan: s, path: plainPath, members: members}, nil
}

// listTar lists the members of a tar, or of several that were joined. It fails if some may have been lost.
func listTar(file *io.SectionReader) (members []member, err error) {
	if file.Size() == 0 {
		return nil, errors.New("it is empty")
	}
	for start := int64(0); start < file.Size(); {
		var end int64
		if members, end, err = appendMembers(members, file, start); err != nil {
			return nil, err
		}
		next, err := skipZeros(file, end)
		switch zeros := next - end; {
		case err != nil:
			return nil, err
		case zeros < tarBlock:
			return nil, fmt.Errorf("it has no end marker after %s, so it was cut short", lastOf(members))
		case !isPadding(zeros, next-start):
			return nil, fmt.Errorf("it has a long run of zeros after %s, as a download that stopped leaves", lastOf(members))
		}
		start = next
	}
	return members, nil
}

// appendMembers appends the members of the one tar that begins at start. Its end marker belongs at end.
func appendMembers(members []member, file *io.SectionReader, start int64) (_ []member, end int64, err error) {
	if end, err = file.Seek(start, io.SeekStart); err != nil {
		return members, 0, err
	}
	for headers, sizeIsStored := tar.NewReader(file), true; ; {
		header, err := headers.Next()
		offset, _ := file.Seek(0, io.SeekCurrent)
		switch {
		case errors.Is(err, io.EOF) && sizeIsStored:
			return members, end, nil
		case errors.Is(err, io.EOF):
			return members, max(end, offset-2*tarBlock), nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return members, 0, fmt.Errorf("it is cut short in or after %s", lastOf(members))
		case errors.Is(err, tar.ErrHeader):
			return members, 0, fmt.Errorf("what follows %s is not a member's header", lastOf(members))
		case err != nil:
			return members, 0, err
		}
		_, sparse := header.PAXRecords["GNU.sparse.major"]
		plain := header.Typeflag == tar.TypeReg && !sparse
		if header.Typeflag != tar.TypeDir && header.Typeflag != tar.TypeXGlobalHeader {
			members = append(members, member{name: header.Name, offset: offset, size: header.Size, plain: plain})
		}
		// The header of a sparse file gives the size that it has when unpacked.
		end, sizeIsStored = offset, plain || header.Size == 0
		if sizeIsStored {
			end += header.Size
		}
		end = (end + tarBlock - 1) / tarBlock * tarBlock
	}
}

func lastOf(members []member) string {
	if len(members) == 0 {
		return "its start"
	}
	return "the member " + members[len(members)-1].name
}

// skipZeros returns the offset of the first block from start that is not all zeros, or the file's size.
// It gives up once the zeros are more than any padding.
func skipZeros(file *io.SectionReader, start int64) (int64, error) {
	chunk := make([]byte, usualRecord+2*tarBlock)
	for at := start; ; at += int64(len(chunk)) {
		n, err := file.ReadAt(chunk, at)
		zeros := n - len(bytes.TrimLeft(chunk[:n], "\x00"))
		switch {
		case zeros < n:
			return at + int64(zeros/tarBlock*tarBlock), nil
		case errors.Is(err, io.EOF), at-start > 2*largestRecord:
			return at + int64(n), nil
		case err != nil:
			return 0, err
		}
	}
}

// isPadding reports whether a program that writes a tar of this size could have ended it with so many zeros.
// All fill up their last record, and tar --concatenate leaves the padding of two tars.
func isPadding(zeros, size int64) bool {
	const marker = 2 * tarBlock
	// The record can be at most the largest power of two that divides the size.
	record := min(size&-size, largestRecord)
	return zeros <= 2*(marker+usualRecord) || zeros < marker+record
}

func (a *archive) requirePlain(m member) error {
	if m.plain {
		return nil
	}
	return probe.Unreadable(a.path, fmt.Errorf("%s is a link or a sparse file: pack it with tar --dereference --hard-dereference", m.name))
}

func (a *archive) audio(m member) (catalog.Source, error) {
	if err := a.requirePlain(m); err != nil {
		return catalog.Source{}, err
	}
	return a.scan.rememberedSource(a.File, a.path, fmt.Sprint("audio ", m.offset, m.size), func() (catalog.Source, error) {
		return probe.AudioInTar(a.File, a.path, m.offset, m.size)
	})
}

// describe takes a member for an array or for audio by its extension.
func (a *archive) describe(m member) (catalog.Source, error) {
	switch extensionOf(m.name) {
	case npyExtension, lilcomExtension:
		return a.array(m)
	default:
		return a.audio(m)
	}
}

func (a *archive) array(m member) (catalog.Source, error) {
	if err := a.requirePlain(m); err != nil {
		return catalog.Source{}, err
	}
	return a.scan.rememberedSource(a.File, a.path, fmt.Sprint("npy ", m.offset, m.size), func() (catalog.Source, error) {
		find := array.NPY
		if extensionOf(m.name) == lilcomExtension {
			find = array.Lilcom
		}
		ref, err := find(io.NewSectionReader(a, m.offset, m.size), m.size)
		if err != nil {
			return catalog.Source{}, probe.Unreadable(a.path, fmt.Errorf("%s: %w", m.name, err))
		}
		ref.Offset += m.offset
		return probe.Array(a.File, a.path, ref), nil
	})
}

// text returns a member's content, trimmed.
func (a *archive) text(m member) (string, error) {
	if err := a.requirePlain(m); err != nil {
		return "", err
	}
	if m.size > maxLineBytes {
		return "", probe.Unreadable(a.path, fmt.Errorf("%s is over the limit of %d bytes for a text", m.name, maxLineBytes))
	}
	text, err := a.scan.remembered(a, a.path, fmt.Sprint("text ", m.offset), func() ([]byte, error) {
		text := make([]byte, m.size)
		_, err := io.ReadFull(io.NewSectionReader(a, m.offset, m.size), text)
		return text, err
	})
	if err != nil {
		return "", probe.Unreadable(a.path, err)
	}
	decoded, err := textfile.Decode(text)
	if err != nil {
		return "", probe.Unreadable(a.path, fmt.Errorf("%s: %w", m.name, err))
	}
	return strings.TrimSpace(decoded), nil
}

// tarMembers is list, remembered.
func (s *scan) tarMembers(file storage.File, path string, list func() ([]member, error)) (members []member, err error) {
	type storedMember struct {
		Name         string
		Offset, Size int64
		Plain        bool
	}
	var stored []storedMember
	answer, err := s.remembered(file, path, "members", func() ([]byte, error) {
		if members, err = list(); err != nil {
			return nil, err
		}
		for _, m := range members {
			stored = append(stored, storedMember{m.name, m.offset, m.size, m.plain})
		}
		var encoded bytes.Buffer
		err := gob.NewEncoder(&encoded).Encode(stored)
		return encoded.Bytes(), err
	})
	if err != nil || members != nil {
		return members, err
	}
	err = gob.NewDecoder(bytes.NewReader(answer)).Decode(&stored)
	for _, m := range stored {
		members = append(members, member{name: m.Name, offset: m.Offset, size: m.Size, plain: m.Plain})
	}
	return members, err
}
