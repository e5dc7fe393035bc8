package job

import (
	"fmt"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

// FromKey stands among the options of [Data.ByFormat], and gives kept columns other fields.
const FromKey = "from"

// AsFormat returns the entry as it is read if its data has the named format. It leaves d as it is.
func (d *Data) AsFormat(name string) Data {
	settled := *d
	settled.Format, settled.ByFormat, settled.Keep, settled.Options = name, nil, slices.Clone(d.Keep), map[string]any{}
	keys, _ := d.ByFormat[name].(map[string]any)
	maps.Copy(settled.Options, d.Options)
	maps.Copy(settled.Options, keys)
	delete(settled.Options, FromKey)
	fields, _ := keys[FromKey].(map[string]any)
	for i := range settled.Keep {
		if field, isNamed := fields[settled.Keep[i].Name]; isNamed {
			settled.Keep[i].From = fmt.Sprint(field)
		}
	}
	return settled
}

func (d *Data) checkByFormat() error {
	for _, name := range slices.Sorted(maps.Keys(d.ByFormat)) {
		if err := d.checkKeysOfFormat(name); err != nil {
			return strict.At(err, "by_format", name)
		}
	}
	return nil
}

func (d *Data) checkKeysOfFormat(name string) error {
	var keys map[string]any
	if err := strict.Decode(d.ByFormat[name], &keys); err != nil {
		return err
	}
	var fields map[string]string
	if err := strict.Decode(keys[FromKey], &fields); err != nil {
		return strict.At(err, FromKey)
	}
	for _, column := range slices.Sorted(maps.Keys(fields)) {
		if d.Keep.Named(column) == nil {
			return strict.Errorf(FromKey, "the column %q is not kept: add it to keep", column)
		}
	}
	options := maps.Clone(keys)
	delete(options, FromKey)
	_, err := format.Options(name, options)
	return err
}
