package audio_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio"
)

func needFFmpeg(t *testing.T) {
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		t.Skip(err)
	}
}

var ffmpegFixtures = map[string]string{"stereo.m4a": "MP4", "mono.webm": "WebM", "mono.wma": "WMA", "adpcm.wav": "IMA ADPCM"}

func TestFFmpegFormats(t *testing.T) {
	needFFmpeg(t)
	if version := audio.FFmpegVersion(); !strings.ContainsAny(version, "0123456789") {
		t.Errorf("FFmpegVersion() = %q", version)
	}
	for name := range ffmpegFixtures {
		t.Run(name, func(t *testing.T) {
			file := fixture(t, name)
			info := mustProbe(t, file)
			if seconds := float64(info.Frames) / float64(info.Rate); seconds < 0.95 || seconds > 1.15 {
				t.Fatalf("Probe() = %+v", info)
			}
			if name == "stereo.m4a" || name == "adpcm.wav" {
				wantTones(t, file, info)
			}
			_, err := decode(file, audio.Span{Start: info.Frames - 5, Frames: 6})
			wantInvalid(t, err, "too few")
			if name != "mono.wma" { // ffmpeg cannot tell.
				_, err = probe(file[:len(file)*2/3])
				wantInvalid(t, err, "truncated")
			}
		})
	}
}

func TestFFmpegSegmentsAndFaults(t *testing.T) {
	needFFmpeg(t)
	wantSegments(t, fixture(t, "stereo.m4a"), 1, 0)
	_, err := decode(fixture(t, "mono.wma"), audio.Span{Frames: 1, Channels: []int{1}})
	wantInvalid(t, err, "no channel 1")
	for _, name := range []string{"stereo.m4a", "mono.wma"} {
		file := append(fixture(t, name), make([]byte, 9000)...)
		_, err := audio.Probe(&meter{file: file, limit: 5000}, int64(len(file)))
		if !errors.Is(err, errDisk) || errors.Is(err, audio.ErrInvalid) || errors.Is(err, audio.ErrNeedsFFmpeg) {
			t.Errorf("%s with a failing reader: %v", name, err)
		}
	}
}

func TestWithoutFFmpegTheMachineIsAtFault(t *testing.T) {
	t.Setenv("PATH", "")
	for name, format := range ffmpegFixtures {
		_, probeErr := probe(fixture(t, name))
		_, decodeErr := decode(fixture(t, name), audio.Span{Frames: 1})
		for _, err := range []error{probeErr, decodeErr} {
			if !errors.Is(err, audio.ErrNeedsFFmpeg) || errors.Is(err, audio.ErrInvalid) ||
				!strings.Contains(err.Error(), format) || !strings.Contains(err.Error(), "install") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestPlaylistsNeverReachFFmpeg(t *testing.T) {
	t.Setenv("PATH", "")
	for _, list := range []string{"#EXTM3U\n#EXTINF:1,\ntestdata/cbr.mp3\n", "ffconcat version 1.0\nfile testdata/cbr.mp3\n"} {
		_, err := probe([]byte(list))
		wantInvalid(t, err, "not audio")
	}
}
