package recipe

import (
	"maps"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// The fields from which Canary 2's prompt is filled.
var (
	canaryRequired = []string{"source_lang", "target_lang"}
	canaryOptional = []string{"decodercontext", "emotion", "pnc", "itn", "timestamp", "diarize"}
)

// setColumns tells each entry of the job's data which fields to read, and delivers the tags and the columns that the job keeps itself.
func (t *nemoTranslation) setColumns(fields []nemoFields) {
	kept := t.KeptColumns()
	tags := map[string]bool{}
	for _, entry := range t.Data {
		for name := range entry.Set {
			tags[name] = true
		}
	}
	delete(tags, job.TextValue)
	for _, column := range kept {
		delete(tags, column.Name)
		t.deliver(column)
	}
	names := slices.Sorted(maps.Keys(tags))
	for _, column := range job.KeepAsText(names...) {
		t.deliver(column)
	}
	for i := range t.Data {
		t.keepFields(&t.Data[i], fields[i], names)
		t.setRoles(&t.Data[i], fields[i])
	}
}

func (t *nemoTranslation) deliver(column job.KeptColumn) {
	switch {
	case column.Name == job.TextValue:
	case column.Name == nemoLanguage || slices.ContainsFunc(t.Collate, func(f featurize.Field) bool { return f.Name == column.Name }):
		t.section.Failf("the tag or column %q has the name of one of the recipe's own: rename it", column.Name)
	case column.Type == job.TextType || column.IsNumber():
		t.Collate = append(t.Collate, featurize.Field{Name: column.Name})
	default:
		t.Collate = append(t.Collate, paddedWithLengths(column.Name, column.Name+"_lengths", 0)...)
	}
}

// dropUnreadTextTags removes the tag text from the config's manifests whose text is another field. It would replace their transcripts.
func dropUnreadTextTags(entries job.Entries, fields []nemoFields) {
	for i := range min(len(entries), len(fields)) {
		if entry := &entries[i]; entry.Format == "nemo" && fields[i].text != job.TextValue {
			entry.Set = maps.Clone(entry.Set)
			delete(entry.Set, job.TextValue)
		}
	}
}

// setRoles names the fields of the text, the channel and the language. Those differ between manifests and cuts, and only indexing
// can tell the format of an entry that names none, so it is told of each. What the job itself says of an entry wins.
func (t *nemoTranslation) setRoles(entry *job.Data, fields nemoFields) {
	if tagged := entry.Set[fields.text]; tagged != nil {
		entry.Set[job.TextValue] = tagged
	}
	ownColumns, _ := entry.Options["columns"].(options)
	columns, ofShar := options{}, options{}
	if fields.text != job.TextValue && entry.Set[job.TextValue] == nil {
		columns["text"] = fields.text
	}
	if t.channelField != "" {
		columns["channel"], ofShar["channel_from"] = t.channelField, t.channelField
	}
	if t.hasLanguages && entry.Set[fields.language] == nil {
		ofShar[job.FromKey] = options{nemoLanguage: "supervision.language"}
	}
	own := entry.Options
	if len(columns) > 0 {
		// Cuts take none of the columns that the recipe names.
		ofShar["columns"] = overlaid(ownColumns, nil)
		entry.Options = overlaid(own, options{"columns": overlaid(columns, ownColumns)})
	}
	byFormat := options{}
	for name, keys := range map[string]options{"nemo": {"literal": true}, "shar": ofShar, "lhotse": overlaid(ofShar, options{"look_beside": true})} {
		for key := range keys {
			if value, isGiven := own[key]; isGiven {
				keys[key] = value
			}
		}
		given, _ := entry.ByFormat[name].(options)
		byFormat[name] = overlaid(keys, given)
	}
	entry.ByFormat = overlaid(entry.ByFormat, byFormat)
	if entry.Format != "" {
		*entry = entry.AsFormat(entry.Format)
	}
}

// overlaid returns a new map with the keys of both, and the values of over where both have one.
func overlaid(under, over options) options {
	both := options{}
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

// keepFields keeps the tags of all entries, and what the tokens are made from.
func (t *nemoTranslation) keepFields(entry *job.Data, fields nemoFields, tags []string) {
	keep := func(name, from string, optional bool) {
		column := job.KeptColumn{Name: name, Type: job.TextType, From: from}
		if optional {
			column.Default = ""
		}
		if entry.Keep.Named(name) == nil {
			entry.Keep = append(entry.Keep, column)
		}
	}
	if t.hasLanguages {
		// Canary falls back to the target language.
		keep(nemoLanguage, fields.language, t.hasPrompts)
	}
	if t.hasPrompts {
		for _, name := range slices.Concat(canaryRequired, canaryOptional) {
			keep(name, "", slices.Contains(canaryOptional, name))
		}
	}
	for _, name := range tags {
		keep(name, "", true)
	}
	// A job file lists them by name, and the job must be the same wherever it is read again.
	slices.SortFunc(entry.Keep, func(a, b job.KeptColumn) int { return strings.Compare(a.Name, b.Name) })
}
