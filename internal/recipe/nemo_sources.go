package recipe

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/recipe/omegaconf"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// Groups can hold themselves, by a file or an interpolation, and then pass one of these.
const (
	nemoMaxLevels  = 16
	nemoMaxEntries = 20_000
)

const nemoGroupKey = "input_cfg"

// nemoSourceKeys has the key that each type of entry takes its sources from, in the order in which a section is asked for them.
var nemoSourceKeys = []struct {
	key, format string
	types       []string
}{
	{nemoGroupKey, "", []string{"group"}},
	{"shar_path", "shar", []string{"lhotse_shar"}},
	{"cuts_path", "lhotse", []string{"lhotse"}},
	{"manifest_filepath", "nemo", []string{"nemo", "nemo_tarred"}},
}

// nemoSources turns the sources of a section into entries of a job's data.
type nemoSources struct {
	*nemoTranslation
	// weighs is false in evaluation, which gives each row once.
	weighs bool
	// temperatures has one for each level of input_cfg. The last also holds for all deeper levels.
	temperatures []float64
	// fields has what each entry that has been made inherits, in their order.
	fields []nemoFields
	// levels is the deepest that input_cfg has been seen to go.
	levels int
	// weighsBySize says that some list of paths has weights for only a part.
	weighsBySize bool
}

// nemoFields are the names of the fields that hold a row's text and its language.
type nemoFields struct{ text, language string }

func (f nemoFields) amendedBy(keys *omegaconf.Node) nemoFields {
	return nemoFields{valueOf(keys, "text_field", f.text), valueOf(keys, "lang_field", f.language)}
}

// under returns the entries of a section, or of an item of input_cfg if it has a type. level counts the lists above it.
func (s *nemoSources) under(keys *omegaconf.Node, kind string, fields nemoFields, level int) job.Entries {
	for _, source := range nemoSourceKeys {
		if kind != "" && !slices.Contains(source.types, kind) {
			continue
		}
		switch value := keys.Get(source.key); {
		case value.IsEmpty() && kind == "":
			continue
		case value.IsEmpty():
			value.Failf("an entry of the type %s needs this key", kind)
			return nil
		case source.key == nemoGroupKey:
			return s.listed(value, fields, level)
		case source.format == "nemo":
			return s.withTars(s.paths(value, source.format, fields), keys.Get(nemoTarsKey))
		default:
			return s.paths(value, source.format, fields)
		}
	}
	if kind != "" {
		keys.Get("type").Failf("the type %q is not supported: use nemo, nemo_tarred, lhotse, lhotse_shar or group", kind)
	}
	keys.Failf("it names no data: set manifest_filepath, input_cfg, cuts_path or shar_path, or give the job the key data")
	return nil
}

// listed returns the entries of an input_cfg.
func (s *nemoSources) listed(list *omegaconf.Node, fields nemoFields, level int) (entries job.Entries) {
	if !list.IsList() && !list.IsMap() {
		file, err := parseFile(pathname.Resolve(s.Root, list.Text()), s.read)
		if err != nil {
			list.Fail(err)
			return nil
		}
		list = list.Include(file)
	}
	if level >= nemoMaxLevels || len(s.fields) > nemoMaxEntries {
		list.Failf("groups hold themselves, or pass the limit of %d levels or %d entries", nemoMaxLevels, nemoMaxEntries)
	}
	s.levels = max(s.levels, level+1)
	items := list.Items()
	weights := s.weightsOf(items, level)
	for i := 0; i < len(items) && list.Err() == nil; i++ {
		item := items[i]
		if weights[i] != nil && *weights[i] == 0 {
			continue
		}
		kind := item.Get("type").Text()
		s.checkEntry(item, kind)
		if kind == "" {
			item.Failf("the key type is missing: use nemo, nemo_tarred, lhotse, lhotse_shar or group")
		}
		tags := valueOf(item, "tags", options{})
		maps.DeleteFunc(tags, func(_ string, value any) bool { return value == nil })
		outer := s.temperatures
		s.temperatures = s.temperaturesUnder(item, level+1)
		entries = append(entries, weighed(s.under(item, kind, fields.amendedBy(item), level+1).WithConstants(tags), weights[i])...)
		s.temperatures = outer
	}
	if entries == nil {
		list.Failf("it lists no entry with a weight above 0")
	}
	return entries
}

// weighed gives the entries of one item their common weight. They need a group only if they are several.
func weighed(entries job.Entries, weight *float64) job.Entries {
	switch {
	case weight == nil:
	case len(entries) == 1 && entries.Tree()[0].Branches == nil:
		entries[0].Weight = weight
	default:
		return job.Group{Data: entries, Weight: weight}.Flat()
	}
	return entries
}

// weightsOf returns a weight for each item of an input_cfg, or nil for each if they decide nothing.
func (s *nemoSources) weightsOf(items []*omegaconf.Node, level int) []*float64 {
	weights := make([]*float64, len(items))
	if !s.weighs || len(items) < 2 {
		return weights
	}
	var largest float64
	for i, item := range items {
		if item.Get("weight").IsSet() != items[0].Get("weight").IsSet() {
			item.Failf("give every entry of the list a weight, or none")
		}
		weights[i] = new(numberWithin(item, "weight", 1, 0, math.MaxFloat32))
		largest = max(largest, *weights[i])
	}
	temperature := s.temperatures[min(level, len(s.temperatures)-1)]
	for _, weight := range weights {
		if temperature != 1 && *weight > 0 {
			*weight = roundedPower(*weight/largest, temperature)
		}
	}
	return weights
}

// roundedPower drops the last digits of math.Pow. They differ between CPUs, and the job's digest holds the result.
func roundedPower(base, exponent float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(math.Pow(base, exponent), 'g', 9, 64), 64)
	return rounded
}

// paths returns an entry for each path of a key.
func (s *nemoSources) paths(value *omegaconf.Node, format string, fields nemoFields) (entries job.Entries) {
	paths, weights := weightedPaths(value)
	for i, path := range paths {
		entry := job.Data{Path: path, Format: format}
		if s.weighs && len(paths) > 1 {
			entry.Weight = weights[i]
			s.weighsBySize = s.weighsBySize || (weights[i] == nil) != (weights[0] == nil)
		}
		entries, s.fields = append(entries, entry), append(s.fields, fields)
	}
	return entries
}

// withTars gives each manifest its pattern for tars, if there are any.
func (s *nemoSources) withTars(manifests job.Entries, tars *omegaconf.Node) job.Entries {
	patterns, _ := weightedPaths(tars)
	if patterns != nil && len(patterns) != len(manifests) {
		tars.Failf("it has %d patterns, but manifest_filepath has %d: give each manifest one, such as audio_{0..127}.tar", len(patterns), len(manifests))
		return manifests
	}
	for i, pattern := range patterns {
		manifests[i].Options = options{"tars": pattern}
	}
	return manifests
}

var (
	// nemoPattern matches up to a comma that no braces hold.
	nemoPattern = regexp.MustCompile(`(?:\{[^{}]*\}|[^,])+`)
	// nemoRange matches the brackets that NeMo takes for those of a range, beside the ones that a job does.
	nemoRange = regexp.MustCompile(`[(\[<](\d+\.\.\d+)[)\]>]`)
)

// weightedPaths reads patterns parted by commas, or a list of path, [path] and [path, weight]. A weight may be nil.
func weightedPaths(value *omegaconf.Node) (paths []string, weights []*float64) {
	add := func(path string, weight *float64) {
		paths, weights = append(paths, nemoRange.ReplaceAllString(strings.TrimSpace(path), "{$1}")), append(weights, weight)
	}
	if !value.IsList() {
		for _, path := range nemoPattern.FindAllString(value.Text(), -1) {
			if strings.TrimSpace(path) != "" {
				add(path, nil)
			}
		}
		return paths, weights
	}
	for _, item := range value.Items() {
		var weight *float64
		parts := item.Items()
		if len(parts) == 2 {
			parts[1].Decode(&weight)
		}
		if len(parts) == 0 || len(parts) > 2 || weight != nil && *weight <= 0 {
			item.Failf("expected a path, [path], or [path, weight] with a weight above 0")
			continue
		}
		add(parts[0].Text(), weight)
	}
	return paths, weights
}

// setData takes the section's sources, unless the job has its own.
func (t *nemoTranslation) setData() {
	fields := nemoFields{text: job.TextValue, language: "lang"}.amendedBy(t.section)
	s := nemoSources{nemoTranslation: t, weighs: t.Training(), temperatures: []float64{1}}
	if t.Data != nil {
		s.fields = slices.Repeat([]nemoFields{fields}, len(t.Data))
	} else {
		t.Data = s.ofSection(fields)
		dropUnreadTextTags(t.Data, s.fields)
		// NeMo would end each source after one pass, whatever its weight.
		if finite := t.section.Get("force_finite"); s.weighs && t.Mixes() && !isOff(finite) {
			finite.Failf("force_finite is not supported where sources are mixed by weight: remove it")
		}
	}
	if t.section.Err() != nil {
		return
	}
	if t.Training() && t.Mixes() {
		t.Mix.By = cmp.Or(t.Mix.By, job.ByRows)
	}
	if s.weighsBySize {
		t.Mix.DefaultWeight = job.SizeAsWeight
	}
	t.setColumns(s.fields)
}

func (s *nemoSources) ofSection(fields nemoFields) job.Entries {
	if !s.weighs {
		return s.under(s.section, "", fields, 0)
	}
	temperatures := s.section.Get(nemoTemperatureKey)
	if !temperatures.IsEmpty() {
		s.temperatures = valueOf(s.section, nemoTemperatureKey, s.temperatures)
	}
	entries := s.under(s.section, "", fields, 0)
	if temperatures.IsList() && s.levels > 0 && len(s.temperatures) != s.levels {
		temperatures.Failf("it lists %d, but input_cfg has %d levels: give each level one, or all of them a single number", len(s.temperatures), s.levels)
	}
	return entries
}

// noises reads noise_path, which is paths of any format, a YAML file of entries, or the keys of a section.
func (t *nemoTranslation) noises(value *omegaconf.Node) (data []any) {
	s := nemoSources{nemoTranslation: t, weighs: true, temperatures: []float64{1}}
	var entries job.Entries
	switch {
	case value.IsMap():
		entries = s.under(value, "", nemoFields{}, 0)
	case !value.IsList() && strings.HasSuffix(value.Text(), ".yaml"):
		entries = s.listed(value, nemoFields{}, 0)
	default:
		entries = s.paths(value, "", nemoFields{})
	}
	if s.weighsBySize || len(entries.Tree()) != len(entries) {
		value.Failf("noises are one list without groups, in which all entries have a weight or none")
	}
	for _, entry := range entries {
		written := options{"path": entry.Path}
		maps.Copy(written, entry.Options)
		if entry.Format != "" {
			written["format"] = entry.Format
		}
		if entry.Format == "" || entry.Format == "lhotse" {
			written["by_format"] = options{"lhotse": options{"look_beside": true}}
		}
		if entry.Weight != nil {
			written["weight"] = *entry.Weight
		}
		data = append(data, written)
	}
	return data
}
