package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/strict"
)

// noColumn turns a role off, where a column of its usual name means something else.
const noColumn = "none"

// columnRoles says which of a table's columns holds what. An empty role is found by its usual names.
type columnRoles struct {
	// Audio holds the audio, or its path.
	Audio string `yaml:"audio"`
	// Key holds the utterance's name.
	Key string `yaml:"key"`
	// Text holds the transcript.
	Text string `yaml:"text"`
	// Speaker holds the speaker's name.
	Speaker string `yaml:"speaker"`
	// Start holds the seconds at which a segment starts.
	Start string `yaml:"start"`
	// End holds the seconds at which it ends.
	End string `yaml:"end"`
	// Duration holds the seconds that it lasts.
	Duration string `yaml:"duration"`
	// Channel holds the channel's number.
	Channel string `yaml:"channel"`
}

func (c columnRoles) columns() []string {
	return []string{c.Audio, c.Key, c.Text, c.Speaker, c.Start, c.End, c.Duration, c.Channel}
}

var (
	audioNames = []string{"audio", "wav", "path", "file", "file_name", "filename", "audio_filepath", "audio_path", "wav_filename"}
	textNames  = []string{"text", "txt", "sentence", "transcript", "transcription", "wrd"}
)

func columnsNamed(header, usual []string) []string {
	return slices.DeleteFunc(slices.Clone(header), func(name string) bool { return !slices.Contains(usual, strings.ToLower(name)) })
}

// found returns the roles with the empty ones filled in from a header.
func (c columnRoles) found(header []string) (columnRoles, error) {
	for _, role := range []struct {
		name   string
		column *string
		usual  []string
	}{
		{"audio", &c.Audio, audioNames},
		{"key", &c.Key, []string{"key", "id", "utt_id"}},
		{"text", &c.Text, textNames},
		{"speaker", &c.Speaker, []string{"speaker", "speaker_id", "spk_id", "client_id"}},
		{"start", &c.Start, []string{"start", "offset"}},
		{"end", &c.End, []string{"end"}},
		{"duration", &c.Duration, []string{"duration"}},
		{"channel", &c.Channel, []string{"channel"}},
	} {
		switch candidates := columnsNamed(header, role.usual); {
		case *role.column == noColumn:
			*role.column = ""
		case *role.column != "" && !slices.Contains(header, *role.column):
			return c, strict.At(strict.Unknown("column", *role.column, header), "columns", role.name)
		case *role.column != "":
		case len(candidates) > 1:
			return c, fmt.Errorf("each of the columns %q could be the %s: choose with columns: {%s: %s}", candidates, role.name, role.name, candidates[0])
		case len(candidates) == 1:
			*role.column = candidates[0]
		}
	}
	switch {
	case c.Audio == "":
		return c, fmt.Errorf("none of the columns %q is known to hold audio: name it with columns: {audio: NAME}", header)
	case c.Start != "" && c.End == "" && slices.Contains(header, "stop"):
		return c, fmt.Errorf("the columns %q and \"stop\" may count samples, but segments are given in seconds: if they are seconds, write columns: {end: stop}", c.Start)
	}
	return c, nil
}

// emit adds a table's row, whose audio is named by path and described by setAudio.
func (c *columnRoles) emit(t *task, line int, fields record, path string, setAudio func(*catalog.Row, part) error) {
	p, err := fields.partOf(c.Start, c.End, c.Duration, c.Channel)
	t.emit(line, cmp.Or(fields[c.Key], p.keyOf(path)), func(row *catalog.Row) error {
		if err != nil {
			return err
		}
		err := setAudio(row, p)
		if errors.Is(err, errNotAChannel) {
			return fmt.Errorf("%w: if the column %q means something else, write columns: {channel: %s}", err, c.Channel, noColumn)
		}
		fields.give(row, textColumn, c.Text)
		fields.give(row, speakerColumn, c.Speaker)
		t.scan.passOn(row, fields)
		return err
	})
}
