package audio

import "github.com/speechfeed/speechfeed/internal/audio/source"

// foreignFormats are those that we can name but not decode.
var foreignFormats = []struct {
	offset      int
	magic, name string
}{
	{0, "OggS", "Ogg (Vorbis, Opus or FLAC)"},
	{0, "NIST_1A", "NIST SPHERE"},
	{4, "ftyp", "MP4 (M4A)"},
	{0, "\x1a\x45\xdf\xa3", "WebM (Matroska)"},
	{0, "\x30\x26\xb2\x75", "WMA"},
	{8, "AIF", "AIFF"},
	{0, ".snd", "Sun AU"},
	{0, "caff", "CAF"},
	{0, "riff", "Wave64"},
	{0, "#!AMR", "AMR"},
	{0, "wvpk", "WavPack"},
	{0, "ajkg", "Shorten"},
}

// unrecognized says what a file that no format matches appears to be.
func unrecognized(head []byte) error {
	for _, f := range foreignFormats {
		if hasAt(head, f.offset, f.magic) {
			return unsupported(f.name)
		}
	}
	switch {
	case hasAt(head, 0, "version https://"):
		return source.Invalidf("the file is a Git LFS pointer, not audio: run git lfs pull")
	case len(head) < headSize:
		return source.Invalidf("the file is truncated: it is too short for an audio header")
	case head[0] == 0xFF && head[1]&0xF6 == 0xF0:
		return unsupported("AAC")
	case head[0] == 0xFF && head[1]&0xE6 == 0xE2:
		return unsupported("MP3")
	}
	return source.Invalidf("the file is not WAV or FLAC audio: it begins with %q", head[:headSize])
}

func unsupported(name string) error {
	return source.Invalidf("%s audio is not supported: convert it to WAV (PCM) or FLAC", name)
}
