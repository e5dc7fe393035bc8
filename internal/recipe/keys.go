package recipe

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job"
)

// within refuses a config key whose value is outside [least, most].
func within[N int | float64](key string, value, least, most N) error {
	if value < least || value > most {
		return strict.Errorf(key, "must be from %v to %v, not %v", least, most, value)
	}
	return nil
}

func atLeast[N int | float64](key string, value, least N) error {
	if value < least {
		return strict.Errorf(key, "must be at least %v, not %v", least, value)
	}
	return nil
}

// readDataAs gives all of the job's data the one format that the recipe reads, with the options that its config decides.
func readDataAs(j *job.Job, format string, with options) error {
	for i := range j.Data {
		data := &j.Data[i]
		if data.Format != "" && data.Format != format || len(data.Options) > 0 {
			return inJobFile(j.Data.At(fmt.Errorf("this recipe reads the format %s, with options from its config: give only the path", format), i))
		}
		data.Format, data.Options = format, with
	}
	return nil
}

// modelKeys are the toolkits' own keys that look like misspelt keys of their loaders.
var modelKeys = []string{"decoder", "bbpe_model"}

// refuseNearMisses looks at the levels of a config that may hold the model's keys too. There a
// misspelt key of the loader would pass for one of those, and its setting would be lost.
func refuseNearMisses(config any, form reflect.Type) error {
	entries, _ := config.(options)
	if form.Kind() != reflect.Struct || !strict.IsOpenEnded(form) {
		return nil
	}
	known := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(form) {
		if key := strict.Key(field); key != "" {
			known[key] = field.Type
		}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if inner, isKnown := known[key]; isKnown {
			if err := refuseNearMisses(entries[key], inner); err != nil {
				return strict.At(err, key)
			}
			continue
		}
		for _, meant := range slices.Sorted(maps.Keys(known)) {
			if isNearMiss(key, meant) && !slices.Contains(modelKeys, key) {
				return strict.Errorf(key, "unknown key %q: did you mean %q?", key, meant)
			}
		}
	}
	return nil
}

var keySeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// isNearMiss overlooks the case and the separators, and then allows one edit, or two in long keys.
// Two would be too many for short ones: PaddleSpeech has both minlen_out and maxlen_out.
func isNearMiss(written, meant string) bool {
	const longKey = 11
	written, meant = keySeparators.Replace(strings.ToLower(written)), keySeparators.Replace(meant)
	if min(len(written), len(meant)) >= longKey {
		return withinEdits(written, meant, 2)
	}
	return withinEdits(written, meant, 1)
}

// withinEdits reports whether a becomes b by so many letters that are added, left out, changed or swapped with the next.
func withinEdits(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	switch {
	case a == "" || b == "":
		return len(a)+len(b) <= edits
	case edits == 0:
		return false
	case len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && withinEdits(a[2:], b[2:], edits-1):
		return true
	}
	return withinEdits(a[1:], b, edits-1) || withinEdits(a, b[1:], edits-1) || withinEdits(a[1:], b[1:], edits-1)
}
