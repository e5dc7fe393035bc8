package audio

import (
	"io"

	"github.com/speechfeed/speechfeed/internal/audio/source"
)

// format reads one kind of file. The other methods act on the file last opened.
type format interface {
	// matches reports whether a file that begins with head is of this kind.
	matches(head []byte) bool
	// open reads the headers, which begin at byte start.
	open(file *source.File, start int64) (Info, error)
	// checkEnd reports truncation that open could not see, where that is cheap.
	checkEnd() error
	// read fills dst with the mean of the channels from frame start on. The
	// caller has checked that the file declares those frames and channels.
	read(dst []float32, start int64, channels []int) error
}

const (
	headSize = 16
	// maxID3Tags bounds the reads that a file of nothing but tags can cause.
	maxID3Tags = 16
)

// open finds the file's format and reads its headers.
func (d *Decoder) open(r io.ReaderAt, size int64, ahead int) (format, Info, error) {
	if size <= 0 {
		return nil, Info{}, source.Invalidf("the file is empty")
	}
	d.file.Reset(r, size)
	start, head, err := skipID3(&d.file, ahead)
	if err != nil {
		return nil, Info{}, err
	}
	for _, f := range [...]format{&d.flac, &d.wav} {
		if f.matches(head) {
			info, err := f.open(&d.file, start)
			return f, info, err
		}
	}
	return nil, Info{}, unrecognized(head)
}

// skipID3 returns the offset and first bytes of what follows any ID3v2 tags.
func skipID3(file *source.File, ahead int) (start int64, head []byte, err error) {
	const tagHeader, hasFooter = 10, 0x10
	for range maxID3Tags {
		head, err = file.At(start, headSize, ahead)
		if err != nil || len(head) < tagHeader || !hasAt(head, 0, "ID3") {
			break
		}
		start += tagHeader + (int64(head[6])<<21 | int64(head[7])<<14 | int64(head[8])<<7 | int64(head[9]))
		if head[5]&hasFooter != 0 {
			start += tagHeader
		}
	}
	return start, head, err
}

func hasAt(b []byte, off int, magic string) bool {
	return len(b) >= off+len(magic) && string(b[off:off+len(magic)]) == magic
}
