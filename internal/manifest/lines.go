package manifest

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLineBytes = 1 << 20

// lines calls each for every line that is not blank, without its line ending. Numbers count from 1.
func (s *scan) lines(path string, each func(number int, line string) error) error {
	file, err := s.open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start, compressed := stream(file)
	content, err := start()
	if err != nil {
		return fmt.Errorf("cannot unpack %s: %w", path, err)
	}
	scanner := bufio.NewScanner(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	number, consumed := 1, 0
	for ; scanner.Scan(); number++ {
		line := scanner.Text()
		if consumed += len(line) + 1; !compressed && path == s.builder.header.Manifests[s.manifest] {
			s.share = min(1, float64(consumed)/float64(file.Info().Size))
		}
		if !utf8.ValidString(line) {
			return fmt.Errorf("%s:%d: the line is not UTF-8 text: save the file as UTF-8", path, number)
		}
		if number == 1 && strings.Contains(strings.TrimSpace(line), "\r") {
			return fmt.Errorf("%s: its lines end in a bare carriage return: save it with Unix or Windows line endings", path)
		}
		if strings.TrimSpace(line) == "" {
			continue
		}
		if err := each(number, line); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the line is over the limit of %d bytes: list one utterance a line", path, number, maxLineBytes)
	}
	if err := scanner.Err(); err != nil {
		return fmt.Errorf("%s:%d: %w", path, number, err)
	}
	return nil
}

// parseLines runs parse on every line that is not blank, side by side. Its error fails the index, with the line's number.
func (s *scan) parseLines(path string, parse func(t *task, number int, line string) error) error {
	return s.lines(path, func(number int, line string) error {
		return s.soon(func(t *task) error {
			if err := parse(t, number, line); err != nil {
				return fmt.Errorf("%s:%d: %w", path, number, err)
			}
			return nil
		})
	})
}

var errFoundLine = errors.New("found a line")

func (s *scan) firstLine(path string) (first string, err error) {
	err = s.lines(path, func(_ int, line string) error {
		first = strings.TrimSpace(line)
		return errFoundLine
	})
	switch {
	case errors.Is(err, errFoundLine):
		return first, nil
	case err == nil:
		return "", fmt.Errorf("%s is empty: it must list at least one utterance", path)
	default:
		return "", err
	}
}

// parseNumber reads a finite number that is not negative, such as a time.
func parseNumber(name, text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(number >= 0) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("%s is %.40q, but must be a number of 0 or more, such as 1.5", name, text)
	}
	return number, nil
}
