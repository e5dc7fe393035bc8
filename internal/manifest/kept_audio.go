package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
)

// keptAudio describes the audio that a value stands for: a path, something that is stored with the row, or an object that names either.
func (t *task) keptAudio(c *keptColumn, value string) (catalog.Source, error) {
	follows := c.OnTimeline()
	if isNested(value) {
		object := recordOf(value)
		if _, isRecording := object["sources"]; isRecording {
			return t.customRecording(c, value)
		}
		place := placeIn(object)
		if place == "" {
			return catalog.Source{}, badValue(`is %.40q, but must be a path, or an object with a "path"; several files need the type audio_list`, value)
		}
		own, err := object.partOf(cmp.Or(object.firstOf("start", "offset"), "start"), "end", "duration", "channel")
		if err != nil {
			return catalog.Source{}, badValue("has a bad time: %w", err)
		}
		return t.keptPart(c, place, own, follows && !own.cut)
	}
	return t.keptPart(c, value, part{seconds: untilFileEnd}, follows)
}

// placeIn returns what an object such as {"bytes": ..., "path": "a.wav"} names as its audio, or "".
func placeIn(object record) string {
	if strings.HasPrefix(object["bytes"], embeddedPrefix) {
		return object["bytes"]
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if meaningOf(name).role == audioRole && !isNested(object[name]) {
			return object[name]
		}
	}
	return ""
}

// firstOf returns the first of the names that the record has, or "".
func (r record) firstOf(names ...string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return r[name] != "" }); i >= 0 {
		return names[i]
	}
	return ""
}

// keptPart takes a part of the audio at a place. If it follows the row, the row's times replace the part's.
func (t *task) keptPart(c *keptColumn, place string, p part, follows bool) (catalog.Source, error) {
	whole, err := t.storedOr(c, place, func() (catalog.Source, error) { return t.audio(t.resolveKept(place)) })
	if err != nil {
		return whole, err
	}
	if span := t.offer.span; follows && span.cut {
		p.start, p.seconds, p.cut = span.start, cmp.Or(span.seconds, untilFileEnd), true
	}
	// Two recordings of one scene with the same channels have their microphones in the same order.
	if recording := &t.offer.recording; follows && whole.Width == recording.Width {
		whole.Channel = recording.Channel
	}
	source, err := p.of(whole)
	if err != nil {
		return source, badValue("does not hold what its row asks of it: %w", err)
	}
	return source, nil
}

// storedOr describes what the format stores with the row under that name, and calls inFile if there is no such thing.
func (t *task) storedOr(c *keptColumn, place string, inFile func() (catalog.Source, error)) (catalog.Source, error) {
	if t.offer.stored != nil {
		if source, found, err := t.offer.stored(c, place); found {
			return source, err
		}
	}
	return inFile()
}

// keptAudioList takes a lone audio for a list of one.
func (t *task) keptAudioList(c *keptColumn, value string) (sources []catalog.Source, err error) {
	items := []string{value}
	if strings.HasPrefix(value, "[") {
		items, err = listItems(value)
		if err != nil || slices.Contains(items, "") {
			return nil, badValue(`is %.40q, but must be a JSON list of paths, such as ["a.wav", "b.wav"]`, value)
		}
	}
	sources = make([]catalog.Source, len(items))
	for i, item := range items {
		if sources[i], err = t.keptAudio(c, item); err != nil {
			return nil, err
		}
	}
	return sources, nil
}
