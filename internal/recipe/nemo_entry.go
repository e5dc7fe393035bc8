package recipe

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/recipe/omegaconf"
)

const (
	nemoTarsKey        = "tarred_audio_filepaths"
	nemoTemperatureKey = "reweight_temperature"
)

// nemoSectionKeys are the keys that the recipe reads from a section, and that NeMo does not hand down to its entries.
var nemoSectionKeys = []string{
	"channel_selector", "prompt_format", "sample_rate", "noise_path", "noise_snr", "noise_mix_prob", "perturb_speed",
	"min_duration", "max_duration", "min_tps", "max_tps", "drop_last", "batch_size", "batch_duration", "quadratic_duration",
	"use_bucketing", "bucket_duration_bins", "bucket_batch_size", "bucketing_2d_strict_mode",
}

// nemoSectionDefaults has the values of those among them that are not off by default.
var nemoSectionDefaults = map[string]any{
	"channel_selector": "average", "sample_rate": nemoSampleRate, "noise_snr": nemoNoiseSNR, "noise_mix_prob": nemoNoiseChance,
	"bucketing_2d_strict_mode": true, nemoTemperatureKey: 1,
	"min_duration": nemoNoBound, "max_duration": nemoNoBound, "min_tps": nemoNoBound, "max_tps": nemoNoBound,
}

// checkEntry refuses the keys of an entry of input_cfg that would not do what they say.
func (s *nemoSources) checkEntry(entry *omegaconf.Node, kind string) {
	refuseNemoKeys(entry)
	for _, key := range entry.UnorderedKeys() {
		switch {
		case slices.Contains(nemoSectionKeys, key), key == nemoTemperatureKey && kind != "group":
			if value := entry.Get(key); !agrees(value, s.section.Get(key), nemoSectionDefaults[key]) {
				value.Failf("%s is not supported in an entry, where NeMo ignores it: remove it, or set it in the section, for all entries", key)
			}
		case key == "force_finite" && s.weighs:
			// NeMo would end the entry after one pass, whatever its weight.
			if value := entry.Get(key); !isOff(value) {
				value.Failf("%s is not supported in an entry: remove it", key)
			}
		case belongsToAnotherType(key, kind):
			if value := entry.Get(key); !value.IsEmpty() {
				value.Failf("an entry of the type %s does not read %s: remove it, or change the type", kind, key)
			}
		}
	}
}

// agrees reports whether an entry's value asks for nothing but what its section's does.
func agrees(inEntry, inSection *omegaconf.Node, byDefault any) bool {
	if inEntry.IsEmpty() {
		return true
	}
	if inSection.IsEmpty() && byDefault != nil {
		return spelling(inEntry) == fmt.Sprint(byDefault)
	}
	return isOff(inEntry) && isOff(inSection) || spelling(inEntry) == spelling(inSection)
}

// spelling is the same for two ways to write one value, such as 40 and 40.0.
func spelling(node *omegaconf.Node) string {
	var value any
	node.Decode(&value)
	return fmt.Sprint(strict.Typed(value))
}

// isOff takes 0 for a number, such as a channel's, and not for a way to write false.
func isOff(value *omegaconf.Node) bool {
	return value.IsEmpty() || isFalse(value) && value.Text() != "0"
}

// belongsToAnotherType is false for a type that is unknown, which has an error of its own.
func belongsToAnotherType(key, kind string) bool {
	if key == nemoTarsKey {
		key = "manifest_filepath"
	}
	var isSource bool
	var own string
	for _, source := range nemoSourceKeys {
		isSource = isSource || source.key == key
		if slices.Contains(source.types, kind) {
			own = source.key
		}
	}
	return isSource && own != "" && own != key
}

// temperaturesUnder returns one for each level, given the entry whose own list would be at that level. A group's replace those from there on.
func (s *nemoSources) temperaturesUnder(entry *omegaconf.Node, level int) []float64 {
	value := entry.Get(nemoTemperatureKey)
	if !s.weighs || value.IsEmpty() {
		return s.temperatures
	}
	// The levels above have been weighed already.
	temperatures := append(make([]float64, level), valueOf(entry, nemoTemperatureKey, []float64{1})...)
	if value.IsList() {
		temperatures = append(temperatures, 1) // NeMo leaves the weights alone below the end of a group's list.
	}
	return temperatures
}
