package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/catalog"
)

func init() {
	register("jsonl", format{defaults: func() reader { return new(jsonl) }})
}

// jsonl is WeNet's raw list: one JSON object a line.
type jsonl struct{}

type jsonlLine struct {
	Key     *scalar `json:"key"`
	Wav     string  `json:"wav"`
	Txt     *scalar `json:"txt"`
	Speaker *scalar `json:"speaker"`
	Start   *scalar `json:"start"`
	End     *scalar `json:"end"`
	Channel *scalar `json:"channel"`
	// Duration, in seconds, and SampleRate are read only where lengths are trusted.
	Duration   *scalar `json:"duration"`
	SampleRate *scalar `json:"sample_rate"`
}

// scalar is a JSON string or number, as text.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		if bytes.IndexByte(data, '\\') >= 0 {
			return json.Unmarshal(data, (*string)(s))
		}
		*s = scalar(data[1 : len(data)-1])
		return nil
	case '{', '[':
		return fmt.Errorf("expected a string or a number, got %.40s", data)
	default:
		*s = scalar(data)
		return nil
	}
}

func (jsonl) read(s *scan) error {
	return s.parseLines(s.path, func(t *task, number int, text string) error {
		var line jsonlLine
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			return fmt.Errorf(`%w: each line must be one JSON object, such as {"key": "a", "wav": "a.wav"}`, err)
		}
		if line.Key == nil || line.Wav == "" {
			return errors.New(`the line needs both "key" and "wav", such as {"key": "a", "wav": "a.wav"}`)
		}
		t.emit(number, string(*line.Key), func(row *catalog.Row) error {
			err := line.fill(t, row)
			if s.keep != nil {
				s.passOn(row, recordOf(text))
			}
			return err
		})
		return nil
	})
}

func (line *jsonlLine) fill(t *task, row *catalog.Row) error {
	start, end, err := line.times()
	if err != nil {
		return err
	}
	source, err := line.file(t, end)
	if err == nil && line.Start != nil {
		source, err = segment(source, start, end)
	}
	if err == nil && line.Channel != nil {
		source, err = onChannel(source, string(*line.Channel))
	}
	row.SetSource(audioColumn, catalog.Audio, source)
	if line.Txt != nil {
		row.SetText(textColumn, string(*line.Txt))
	}
	if line.Speaker != nil {
		row.SetText(speakerColumn, string(*line.Speaker))
	}
	return err
}

// file describes the line's whole file. end is that of its segment, if it has one.
func (line *jsonlLine) file(t *task, end float64) (_ catalog.Source, err error) {
	path := t.scan.resolve(line.Wav)
	if !t.scan.trust.Lengths {
		return t.audio(path)
	}
	var seconds, rate float64
	if line.SampleRate != nil {
		if rate, err = parseNumber("sample_rate", string(*line.SampleRate)); err != nil {
			return catalog.Source{}, err
		}
	}
	if line.Start != nil {
		return t.declaredUpTo(path, end, int(min(rate, math.MaxInt32)), 0)
	}
	if line.Duration != nil {
		if seconds, err = parseNumber("duration", string(*line.Duration)); err != nil {
			return catalog.Source{}, err
		}
	}
	return t.declaredAudio(path, seconds, int(min(rate, math.MaxInt32)), 0)
}

func (line *jsonlLine) times() (start, end float64, err error) {
	switch {
	case line.Start == nil && line.End == nil:
		return 0, 0, nil
	case line.Start == nil || line.End == nil:
		return 0, 0, errors.New(`a segment needs both "start" and "end"`)
	}
	if start, err = parseNumber("start", string(*line.Start)); err != nil {
		return 0, 0, err
	}
	end, err = parseNumber("end", string(*line.End))
	return start, end, err
}
