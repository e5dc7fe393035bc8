package ffmpeg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/speechfeed/speechfeed/internal/audio/source"
)

const program = "ffmpeg"

// timeLimit is many times what decoding so many bytes takes.
var timeLimit = func(size int64) time.Duration { return time.Minute + time.Duration(size>>16)*time.Second }

// run starts the child and hands its output to consume, which reports whether it
// read to the end. If it did, a failure of the child explains more than its error.
func (in Input) run(consume func(out io.Reader) (ended bool, err error)) error {
	path, err := exec.LookPath(program)
	if err != nil {
		return in.unavailable("which is not on the PATH: install it, or convert the audio to FLAC")
	}
	args, err := in.arguments()
	if err != nil {
		return err
	}
	limit := timeLimit(in.File.Size())
	ctx, stop := context.WithTimeout(context.Background(), limit)
	defer stop()
	feed, log := &feed{file: in.File, off: in.Start}, new(firstBytes)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = feed, log, time.Second
	if in.seeks() {
		spooled, err := spool(feed)
		if err != nil {
			return feed.orElse(in.unavailable("and room for a copy: %v: set TMPDIR", err))
		}
		defer spooled.Close()
		cmd.Stdin = spooled
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return in.unavailable("which did not start: %v", err)
	}
	// If the program is a wrapper, its child holds the pipe open after the kill.
	context.AfterFunc(ctx, func() { out.Close() })
	ended, err := consume(out)
	if !ended {
		stop()
	}
	exit := cmd.Wait()
	switch {
	case feed.err != nil:
		return feed.err
	case !ended:
		return err
	case ctx.Err() != nil:
		return in.unavailable("which did not finish within %v", limit)
	case exit != nil || len(*log) > 0 && in.Demuxer != "wav":
		// It logs a truncated file and succeeds. In WAV it also logs the byte that pads an odd size.
		return in.blame(exit, log.firstLine())
	}
	return err
}

func (in Input) unavailable(format string, args ...any) error {
	return fmt.Errorf("%s audio %w, %s", in.Name, ErrUnavailable, fmt.Sprintf(format, args...))
}

// blame tells a bad file from a child that was stopped or is unfit.
func (in Input) blame(exit error, said string) error {
	if said == "" {
		said = fmt.Sprint(exit)
	}
	if exit != nil && !isFilesFault(exit) || strings.Contains(said, "Unknown input format") || strings.Contains(said, "Unknown decoder") {
		return in.unavailable("which failed: %s", said)
	}
	return source.Invalidf("ffmpeg cannot decode the %s file, which may be truncated or corrupt: %s", in.Name, said)
}

func isFilesFault(exit error) bool {
	failure, ok := errors.AsType[*exec.ExitError](exit)
	if !ok {
		return false
	}
	if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		signal := status.Signal()
		return signal == syscall.SIGSEGV || signal == syscall.SIGABRT || signal == syscall.SIGFPE
	}
	const cannotRun, missingLibrary, interrupted = 126, 127, 255
	code := failure.ExitCode()
	return code != cannotRun && code != missingLibrary && code != interrupted
}

// feed reads the input in large pieces, and keeps the error that the child would hide.
type feed struct {
	file *source.File
	off  int64
	err  error
}

func (f *feed) Read(p []byte) (int, error) {
	var b []byte
	if b, f.err = f.file.At(f.off, 1, source.LargeRead); f.err != nil {
		return 0, f.err
	}
	if len(b) == 0 {
		return 0, io.EOF
	}
	n := copy(p, b)
	f.off += int64(n)
	return n, nil
}

func (f *feed) orElse(err error) error {
	if f.err != nil {
		return f.err
	}
	return err
}

// spool copies r into a file without a name, which no crash can leave behind.
func spool(r io.Reader) (*os.File, error) {
	file, err := os.CreateTemp("", "speechfeed-audio-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.Copy(file, r)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	const most = 512
	*b = append(*b, p[:min(len(p), most-len(*b))]...)
	return len(p), nil
}

// logPrefix holds a memory address, which would make equal errors differ.
var logPrefix = regexp.MustCompile(`^(\[[^]]*\] )+`)

func (b firstBytes) firstLine() string {
	line, _, _ := strings.Cut(string(b), "\n")
	return strings.TrimSpace(logPrefix.ReplaceAllString(line, ""))
}
