package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// The types of a [KeptColumn].
const (
	TextType      = "text"
	NumberType    = "number"
	IntegerType   = "integer"
	FloatsType    = "floats"
	IntegersType  = "integers"
	AudioType     = "audio"
	AudioListType = "audio_list"
	SegmentsType  = "segments"
	ChatType      = "chat"
)

// KeptColumn is a field of the manifest that becomes a value of each utterance. In a job it is its type alone, or these keys.
type KeptColumn struct {
	Name string `yaml:"-"`
	// Type says [what the field holds](data.md#typed-columns). The default is `text`.
	Type string `yaml:"type,omitempty" choices:"text,number,integer,floats,integers,audio,audio_list,segments,chat"`
	// From names the field, or a tar member's suffix. The default is the column's name.
	From string `yaml:"from,omitempty"`
	// Default stands in for a field that is null or missing.
	Default any `yaml:"default,omitempty"`
	// Rate is the frames a second of `floats` or `integers`, and puts them on the timeline.
	Rate float64 `yaml:"rate,omitempty"`
	// Aligned, if false, keeps audio, segments or an array off the timeline, so that it follows neither the row's times nor a cut.
	Aligned *bool `yaml:"aligned,omitempty"`
}

// Field returns the name that the column has in the manifest.
func (c *KeptColumn) Field() string { return cmp.Or(c.From, c.Name) }

// OnTimeline reports whether the column follows the row's times, and the stages that move time.
func (c *KeptColumn) OnTimeline() bool {
	return c.hasTime() && (c.Aligned == nil || *c.Aligned)
}

// IsNumber reports whether the column holds one number for each row.
func (c *KeptColumn) IsNumber() bool { return c.Type == NumberType || c.Type == IntegerType }

func (c *KeptColumn) hasTime() bool {
	return c.Type == AudioType || c.Type == SegmentsType || c.Rate > 0
}

func (c *KeptColumn) decode(value any) error {
	if _, isMap := value.(map[string]any); !isMap {
		value = map[string]any{"type": value}
	}
	if err := strict.Decode(value, c); err != nil {
		return err
	}
	c.Type = cmp.Or(c.Type, TextType)
	switch {
	case c.Rate != 0 && c.Type != FloatsType && c.Type != IntegersType:
		return strict.Errorf("rate", "applies only to floats and integers: remove it")
	case c.Rate < 0 || c.Rate > MaxDeclaredRate:
		return strict.Errorf("rate", "must be above 0 and at most %d", MaxDeclaredRate)
	case c.Aligned != nil && *c.Aligned && !c.hasTime():
		return strict.Errorf("aligned", "only audio, segments and arrays with a rate can lie on the timeline: remove it, or give an array its rate")
	}
	return nil
}

// Keep lists an entry's kept columns. In a job it is a list of names, which are text, or a map from names to columns, which is sorted.
type Keep []KeptColumn

// KeepAsText keeps each of the fields as text.
func KeepAsText(names ...string) (keep Keep) {
	for _, name := range names {
		keep = append(keep, KeptColumn{Name: name, Type: TextType})
	}
	return keep
}

// DecodeValue reads either form.
func (k *Keep) DecodeValue(value any) error {
	entries, isMap := value.(map[string]any)
	if !isMap {
		var names []string
		err := strict.Decode(value, &names)
		*k = KeepAsText(names...)
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		column := KeptColumn{Name: name}
		if err := column.decode(entries[name]); err != nil {
			return strict.At(err, name)
		}
		*k = append(*k, column)
	}
	return nil
}

// MarshalYAML writes what DecodeValue reads, as a list if that says it all.
func (k Keep) MarshalYAML() (any, error) {
	var names []string
	columns := map[string]KeptColumn{}
	for _, c := range k {
		if c.Type == TextType && c.From == "" && c.Default == nil && c.Aligned == nil {
			names = append(names, c.Name)
		}
		columns[c.Name] = c
	}
	if len(names) == len(k) {
		return names, nil
	}
	return columns, nil
}

// Named returns the column of that name, or nil.
func (k Keep) Named(name string) *KeptColumn {
	if i := slices.IndexFunc(k, func(c KeptColumn) bool { return c.Name == name }); i >= 0 {
		return &k[i]
	}
	return nil
}

// KeptColumns returns each kept column once, as the first entry that keeps it has it. All entries agree on its type, rate and alignment.
// Those that `compute` makes are among them.
func (j *Job) KeptColumns() Keep { return j.withComputed(j.keptFromData()) }

func (j *Job) keptFromData() (all Keep) {
	for _, data := range j.Data {
		for _, column := range data.Keep {
			if all.Named(column.Name) == nil {
				all = append(all, column)
			}
		}
	}
	return all
}

func (j *Job) checkKeptColumns() error {
	all := j.keptFromData()
	for i, data := range j.Data {
		for _, column := range data.Keep {
			var err error
			switch first := all.Named(column.Name); {
			case column.Type != first.Type:
				err = fmt.Errorf("it is %s here, but %s in an earlier entry: give it one type, or two names", column.Type, first.Type)
			case column.Rate != first.Rate:
				err = fmt.Errorf("its rate is %g here, but %g in an earlier entry: give it one rate, or two names", column.Rate, first.Rate)
			case column.OnTimeline() != first.OnTimeline():
				err = errors.New("it is aligned in one entry and not in another: write the same in both, or give it two names")
			}
			if err != nil {
				return j.Data.At(strict.At(err, "keep", column.Name), i)
			}
		}
	}
	return nil
}
