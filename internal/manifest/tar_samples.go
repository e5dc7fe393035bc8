package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

const (
	textSuffix = "txt"
	jsonSuffix = "json"
)

// A sample is the members of a tar that make one utterance. Each is named KEY.SUFFIX.
type sample struct {
	key     string
	members []member
}

func (s sample) suffix(m member) string { return m.name[len(s.key)+1:] }

// A sampleReader emits the utterances of tars. It is safe for concurrent use.
type sampleReader struct {
	// lowerCaseOnly does not take a member such as a.WAV for audio.
	lowerCaseOnly bool
	// withJSON reads the fields of a .json member.
	withJSON bool
	// optionalJSON is for a format whose utterances are whole without those fields. They then stay out
	// of the digest of a job that does not load them, and a damaged member costs only a warning.
	optionalJSON bool
	// columns names members by their suffixes, or fields of the .json member.
	columns format.Columns
	roles   *roleFinder
	// kept are the entry's kept columns.
	kept []keptColumn
	// group sorts members into samples, and returns those that belong to none too.
	group func(members []member) (samples []sample, ungrouped []member)
	// grouping tells a user whose members were not paired how they are.
	grouping string
}

// read emits the utterances of the tar that a line names. line is 0 where no list does.
func (r *sampleReader) read(t *task, line int, tar string) error {
	a, err := t.scan.openTar(tar)
	if err != nil {
		return err
	}
	defer a.Close()
	samples, ungrouped := r.group(slices.DeleteFunc(a.members, isMacAttributes))
	seen := record{}
	for _, s := range samples {
		if r.isUtterance(s) {
			maps.Copy(seen, r.emit(t, line, a, s))
		} else {
			ungrouped = append(ungrouped, s.members...)
		}
	}
	if len(ungrouped) > 0 {
		slices.SortFunc(ungrouped, func(a, b member) int { return cmp.Compare(a.offset, b.offset) })
		t.scan.note("%s: passed over %s, as no utterance has that name", tar, namesOf(ungrouped))
	}
	// One sample may lack a field, but a name that none has is misspelt.
	named := r.columns
	named.Audio = ""
	if err := requireAmong(named, slices.Collect(maps.Keys(seen))); err != nil && len(seen) > 0 {
		return fmt.Errorf("%s: %w", tar, err)
	}
	return nil
}

// isMacAttributes reports whether m is what the tar of macOS puts before each file.
func isMacAttributes(m member) bool { return strings.HasPrefix(path.Base(m.name), "._") }

// namesOf names the first few members, and counts the others.
func namesOf(members []member) string {
	const most = 3
	var names []string
	for _, m := range members[:min(len(members), most)] {
		names = append(names, m.name)
	}
	if len(members) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(members)-most)
	}
	return strings.Join(names, ", ")
}

func (r *sampleReader) hasSuffix(s sample, m member, suffix string) bool {
	return s.suffix(m) == suffix || !r.lowerCaseOnly && strings.EqualFold(s.suffix(m), suffix)
}

// holds reports whether a member is a kept column's. A typed one may leave the extension out, so that emb finds KEY.emb.npy.
func (r *sampleReader) holds(s sample, m member, c *keptColumn) bool {
	return r.hasSuffix(s, m, c.Field()) || c.kind != catalog.Text && stemOf(s.suffix(m)) == c.Field()
}

// isUtterance reports whether a sample has audio, or a label that should have had some.
func (r *sampleReader) isUtterance(s sample) bool {
	aboutTheCorpus := slices.Contains(aboutFiles, strings.ToUpper(path.Base(s.key)))
	return slices.ContainsFunc(s.members, func(m member) bool {
		isLabel := r.hasSuffix(s, m, textSuffix) || r.withJSON && r.hasSuffix(s, m, jsonSuffix)
		isLabel = isLabel || !r.roles.hasAudio() && slices.ContainsFunc(r.kept, func(c keptColumn) bool { return r.holds(s, m, &c) })
		return isAudioName(m.name) || r.columns.Audio != "" && r.hasSuffix(s, m, r.columns.Audio) || isLabel && !aboutTheCorpus
	})
}

// emit adds the sample, and returns its fields.
func (r *sampleReader) emit(t *task, line int, a *archive, s sample) record {
	fields, fromMembers, fieldsErr := r.fields(a, s)
	key := s.key
	if name := r.columns.Key; fieldsErr == nil && name != "" && name != noColumn {
		key = cmp.Or(fields[name], s.key)
		if fields[name] == "" {
			fieldsErr = probe.Unreadable(a.path, fmt.Errorf("it has no field %q, which columns names as the key", name))
		}
	}
	optional := func(field string) bool {
		return r.optionalJSON && !fromMembers[field] && (field != textColumn || !fromMembers[textSuffix])
	}
	t.emit(line, key, func(row *catalog.Row) error {
		whole, err := r.audio(a, s)
		if err := cmp.Or(err, fieldsErr); err != nil {
			return err
		}
		err = r.roles.fillFrom(t, row, whole, fields)
		for i := range row.Cells {
			cell := &row.Cells[i]
			cell.Optional = cell.Optional || cell.Kind == catalog.Text && optional(cell.Name)
		}
		t.offer.optional, t.offer.stored, t.offer.recordingName = optional, s.finderIn(a), path.Base(s.key)
		return err
	})
	return fields
}

// finderIn finds the sample's members by their names or their suffixes, as a field of its JSON may list them.
func (s sample) finderIn(a *archive) storedFinder {
	return func(c *keptColumn, name string) (source catalog.Source, found bool, err error) {
		i := slices.IndexFunc(s.members, func(m member) bool { return name == m.name || name == path.Base(m.name) || name == s.suffix(m) })
		switch {
		case i < 0:
		case c.isAudio():
			source, err = a.audio(s.members[i])
		default:
			source, err = a.array(s.members[i])
		}
		return source, i >= 0, err
	}
}

// audio describes the sample's own audio, which is zero in data without.
func (r *sampleReader) audio(a *archive, s sample) (catalog.Source, error) {
	if !r.roles.hasAudio() {
		return catalog.Source{}, nil
	}
	m, err := r.audioMember(s)
	if err != nil {
		return catalog.Source{}, probe.Unreadable(a.path, err)
	}
	return a.audio(m)
}

// audioMember returns the sample's one member of audio.
func (r *sampleReader) audioMember(s sample) (member, error) {
	candidates := slices.DeleteFunc(slices.Clone(s.members), func(m member) bool {
		if r.columns.Audio != "" {
			return !r.hasSuffix(s, m, r.columns.Audio)
		}
		isKept := slices.ContainsFunc(r.kept, func(c keptColumn) bool { return c.isAudio() && r.holds(s, m, &c) })
		return isKept || !isAudioName(m.name) || r.lowerCaseOnly && s.suffix(m) != strings.ToLower(s.suffix(m))
	})
	if slices.ContainsFunc(candidates, func(m member) bool { return isCommonAudio(m.name) }) {
		candidates = slices.DeleteFunc(candidates, func(m member) bool { return !isCommonAudio(m.name) })
	}
	upperCase := slices.IndexFunc(s.members, func(m member) bool { return isAudioName(m.name) && r.lowerCaseOnly })
	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case len(candidates) > 1 && candidates[0].name == candidates[1].name:
		return member{}, errors.New("it has more than one member named " + candidates[0].name + ": give each its own name")
	case len(candidates) > 1:
		return member{}, fmt.Errorf("%s and %s are both audio for this key (%s): rename one, or choose with columns: {audio: %s}",
			candidates[0].name, candidates[1].name, r.grouping, s.suffix(candidates[0]))
	case r.columns.Audio != "":
		return member{}, fmt.Errorf("it has no member %s.%s, which columns names as the audio", s.key, r.columns.Audio)
	case upperCase >= 0:
		return member{}, fmt.Errorf("%s is not taken for audio, as its extension is not in lower case: rename it", s.members[upperCase].name)
	default:
		return member{}, fmt.Errorf("it has no audio member to go with %s (%s)", s.members[0].name, r.grouping)
	}
}

// fields reads the members that are wanted, by their suffixes, and the fields of a JSON member. fromMembers marks the former.
func (r *sampleReader) fields(a *archive, s sample) (fields record, fromMembers map[string]bool, err error) {
	c := r.columns
	labels := []string{textSuffix, speakerColumn, c.Key, c.Text, c.Speaker, c.Start, c.End, c.Duration, c.Channel}
	fields, fromMembers = record{}, map[string]bool{}
	for _, m := range s.members {
		if i := slices.IndexFunc(labels, func(name string) bool { return name != "" && r.hasSuffix(s, m, name) }); i >= 0 {
			if fields[labels[i]], err = a.text(m); err != nil {
				return nil, nil, err
			}
			fromMembers[labels[i]] = true
		}
		for i := range r.kept {
			if kept := &r.kept[i]; r.holds(s, m, kept) {
				if fields[kept.Field()], err = a.valueOf(m, kept); err != nil {
					return nil, nil, err
				}
				fromMembers[kept.Field()] = true
			}
		}
		if !r.withJSON || !r.hasSuffix(s, m, jsonSuffix) {
			continue
		}
		more, err := a.jsonFields(m)
		switch {
		case r.optionalJSON && probe.LeavesOut(err):
			a.scan.note("%s: passed over the .json members that are damaged or too large", a.path)
		case err != nil:
			return nil, nil, err
		}
		maps.DeleteFunc(more, func(name, _ string) bool { return fromMembers[name] })
		maps.Copy(fields, more)
	}
	return fields, fromMembers, nil
}

// valueOf returns a member as a kept column's field. Audio and arrays stay in the tar, and their names stand for them.
func (a *archive) valueOf(m member, c *keptColumn) (string, error) {
	if c.isAudio() && extensionOf(m.name) != "."+jsonSuffix || c.isArray() && extensionOf(m.name) == npyExtension {
		return m.name, nil
	}
	text, err := a.text(m)
	if text == "" && c.kind == catalog.Segments {
		text = "[]" // Nobody speaks.
	}
	return text, err
}

// jsonFields returns the fields of a JSON member. A list, such as one of words with their times, has none.
func (a *archive) jsonFields(m member) (record, error) {
	text, err := a.text(m)
	if err != nil || strings.HasPrefix(text, "[") {
		return nil, err
	}
	fields, err := parseRecord(text)
	if err != nil {
		return nil, probe.Unreadable(a.path, fmt.Errorf("%s: %w", m.name, err))
	}
	return fields, nil
}

// tarDialect is for the members of a tar's sample, and the fields of its JSON member.
var tarDialect = dialect{
	native:      rolesByName("txt speaker"),
	identifying: strings.Fields("text sentence transcript transcription wrd"),
	without:     []role{audioRole, keyRole},
}
