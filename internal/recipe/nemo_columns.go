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
		t.setRoles(&t.Data[i], fields[i])
		t.keepFields(&t.Data[i], fields[i], names)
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

func holdsCuts(entry *job.Data) bool { return entry.Format == "lhotse" || entry.Format == "shar" }

// setRoles names the fields of the text and of the channel. What the job itself says of an entry wins.
func (t *nemoTranslation) setRoles(entry *job.Data, fields nemoFields) {
	columns := options{}
	switch tagged := entry.Set[fields.text]; {
	case tagged != nil:
		entry.Set[job.TextValue] = tagged
	case fields.text != job.TextValue && !holdsCuts(entry) && entry.Set[job.TextValue] == nil:
		columns["text"] = fields.text
	}
	if t.channelField != "" {
		if holdsCuts(entry) {
			t.section.Get("channel_selector").Failf("a field cannot select the channel of cuts: give a number, or average")
		}
		columns["channel"] = t.channelField
	}
	with := options{}
	if entry.Format == "nemo" {
		with["literal"] = true
	}
	maps.Copy(with, entry.Options)
	if own, _ := with["columns"].(options); len(columns) > 0 {
		maps.Copy(columns, own)
		with["columns"] = columns
	}
	entry.Options = with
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
		if holdsCuts(entry) && entry.Set[fields.language] == nil {
			fields.language = "language"
		}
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
