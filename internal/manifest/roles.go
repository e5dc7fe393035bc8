package manifest

import (
	"regexp"
	"slices"
	"strings"
)

// A role is what a named field of a row means.
type role int

const (
	noRole role = iota
	audioRole
	keyRole
	textRole
	speakerRole
	startRole
	endRole
	durationRole
	channelRole
	rateRole
	roleCount
)

// String returns the role's key under `columns`.
func (r role) String() string {
	return [roleCount]string{"", "audio", "key", "text", "speaker", "start", "end", "duration", "channel", "sample_rate"}[r]
}

func (r role) isTime() bool { return r == startRole || r == endRole || r == durationRole }

// usualNames lists each role's names in groups, the preferred group first. Two
// fields of one group are equally likely. The names of times follow [timeName].
var usualNames = [roleCount][][]string{
	audioRole: {{
		"audio", "audio_file", "audio_filename", "audio_filepath", "audio_path", "audio_url", "audio_data", "audio_bytes",
		"wav", "wav_file", "wav_filename", "wav_filepath", "wav_path", "path", "file", "file_name", "file_path",
	}},
	keyRole: {{"key", "id", "utt_id"}},
	textRole: {
		{"text", "txt"},
		{"sentence", "transcript", "transcription", "wrd"},
		{"normalized_text", "text_normalized", "normalized_transcription"},
		{"raw_text", "text_original", "original_text", "raw_transcription"},
	},
	speakerRole: {{"speaker"}, {"speaker_id"}, {"spk_id"}, {"spk"}, {"client_id"}, {"speaker_name"}},
	channelRole: {{"channel_selector"}, {"channel"}, {"channel_index"}},
	rateRole:    {{"sample_rate"}, {"sampling_rate"}},
}

// A unit is what a time is counted in.
type unit int

// The units, in the order in which they are preferred where a row gives one time in several.
const (
	inSeconds unit = iota
	inMilliseconds
	inSamples
	// inUnknownUnit is for frames and the like, whose length only the user knows.
	inUnknownUnit
	// inUnnamedUnit means seconds, unless the job or the row shows otherwise.
	inUnnamedUnit
)

var unitNames = map[unit]string{
	inSeconds:      "s sec secs second seconds",
	inMilliseconds: "ms msec msecs milli millis millisec millisecond milliseconds",
	inSamples:      "sample samples samp",
	inUnknownUnit:  "frame frames idx index cs us ns microseconds min mins minute minutes",
}

func unitNamed(name string) unit {
	for u, names := range unitNames {
		if slices.Contains(strings.Fields(names), name) {
			return u
		}
	}
	return inUnnamedUnit
}

// The words that make a field a time. The paired ones often mean something else, and count only beside their counterparts.
var (
	startWords          = strings.Fields("start begin beginning onset offset")
	endWords            = strings.Fields("end stop finish")
	durationWords       = strings.Fields("duration dur")
	pairedStartWords    = strings.Fields("from beg st stime t0 tmin xmin")
	pairedEndWords      = strings.Fields("to until et etime t1 tmax xmax")
	pairedDurationWords = strings.Fields("length len n num")
	// timeOwners may stand before such a word, and mean the row's own audio.
	timeOwners = strings.Fields("t time timestamp ts audio wav clip chunk segment seg utterance utt sentence turn event")
	// calendarWords show that a start and an end are none of the audio's.
	calendarWords = strings.Fields("date datetime day month year")
)

// timeName splits a name such as seg_start_time_in_ms into an owner, a word and a unit. The unit is perhaps none.
var timeName = regexp.MustCompile(`^(?:(` + strings.Join(timeOwners, "|") + `)|(.*)_)??(` +
	strings.Join(slices.Concat(startWords, endWords, durationWords, pairedStartWords, pairedEndWords, pairedDurationWords), "|") +
	`)(?:_?(?:time|timestamp|time_stamp|ts|t|offset|pos|position|point|at))?(?:(?:_in)?_([a-z]+)|(ms|msec|millis|sec|secs|seconds|samples?|frames?))?$`)

// A meaning is what a field's name says of it.
type meaning struct {
	role role
	// rank orders the fields that could have one role. The lowest wins.
	rank int
	// word is the one that makes the name a time's, and owner is what stands before it.
	word, owner string
	unit        unit
	// needsPair says that the name is a time's only beside its counterpart, as with from and to.
	needsPair bool
	// doubtful says that the owner is perhaps not the row's audio, as with answer_start. Such times are never
	// used for a segment. The row is refused, unless they fit its file as those of a clip that was already cut.
	doubtful bool
}

var (
	wordBreak  = regexp.MustCompile(`([a-z])([A-Z])`)
	separation = regexp.MustCompile(`[^\pL\pN]+`)
)

// meaningOf reads a name whatever its letter case, spaces, hyphens, brackets or underscores.
func meaningOf(name string) meaning {
	words := strings.Trim(separation.ReplaceAllString(strings.ToLower(wordBreak.ReplaceAllString(name, "${1}_$2")), "_"), "_")
	joined := strings.ReplaceAll(words, "_", "")
	for r, groups := range usualNames {
		for rank, group := range groups {
			if slices.ContainsFunc(group, func(usual string) bool { return strings.ReplaceAll(usual, "_", "") == joined }) {
				return meaning{role: role(r), rank: rank}
			}
		}
	}
	words = clockFormat.ReplaceAllString(words, "_seconds")
	if m := timeMeaningOf(words); m.role != noRole {
		return m
	}
	return doubtfulTimeMeaningOf(strings.Split(words, "_"))
}

// clockFormat ends a name that shows how its times are written, as in ELAN's "Begin Time - hh:mm:ss.ms".
var clockFormat = regexp.MustCompile(`(?:_hh?)?(?:_mm)?_ss(?:_(?:ms|msec|mmm|sss))?$`)

// doubtfulTimeMeaningOf reads a name that only may be a time's, such as start_usec, first_sample or In. It is doubtful,
// so a row that has it and its counterpart, both with numbers, is refused until the user has said what they are.
func doubtfulTimeMeaningOf(words []string) meaning {
	for i, word := range words {
		others := slices.Delete(slices.Clone(words), i, i+1)
		onlyOfTime := !slices.ContainsFunc(others, func(other string) bool {
			return unitNamed(other) == inUnnamedUnit && !slices.Contains(timeOwners, other) && other != "point"
		})
		m := meaning{word: word, owner: strings.Join(others, "_") + "?", unit: inUnnamedUnit, needsPair: true, doubtful: true, rank: 3 * int(inUnnamedUnit)}
		switch {
		case slices.ContainsFunc(others, func(other string) bool { return slices.Contains(calendarWords, other) }):
		case word == "start", word == "begin", onlyOfTime && (word == "first" || word == "in"):
			m.role = startRole
			return m
		case word == "end", word == "stop", onlyOfTime && (word == "last" || word == "out"):
			m.role = endRole
			return m
		}
	}
	return meaning{}
}

// timeMeaningOf reads a name whose words are in lower case and joined by underscores. It returns no role if that is no time's.
func timeMeaningOf(words string) meaning {
	match := timeName.FindStringSubmatch(words)
	if match == nil {
		return meaning{}
	}
	owner, word, unitName := match[1]+match[2], match[3], match[4]+match[5]
	m := meaning{word: word, owner: owner, unit: unitNamed(unitName)}
	switch {
	case m.unit == inUnnamedUnit && (unitName != "" || word == "n" || word == "num"):
		return meaning{} // It is start_date, say, or num.
	case unitName == "" && unitNamed(owner) != inUnnamedUnit:
		m.unit = unitNamed(owner) // The unit comes first, as in sample_offset.
	default:
		m.doubtful = owner != "" && !slices.Contains(timeOwners, owner)
	}
	switch {
	case slices.Contains(startWords, word), slices.Contains(pairedStartWords, word):
		m.role, m.needsPair = startRole, m.doubtful || slices.Contains(pairedStartWords, word)
	case slices.Contains(endWords, word), slices.Contains(pairedEndWords, word):
		m.role, m.needsPair = endRole, m.doubtful || slices.Contains(pairedEndWords, word)
	case m.doubtful:
		return meaning{} // It is text_length, say.
	default:
		m.role, m.needsPair = durationRole, owner != "" || slices.Contains(pairedDurationWords, word)
	}
	// A plain name wins over one that needs a pair, and that over a doubtful one. Among equals the unit decides, where none means seconds.
	m.rank = int(m.unit % inUnnamedUnit)
	if m.needsPair {
		m.rank += int(inUnnamedUnit)
	}
	if m.doubtful {
		m.rank += int(inUnnamedUnit)
	}
	return m
}

// A dialect is how one format departs from the usual names.
type dialect struct {
	// native has the format's own names, in lower case. They win over all others, and their values are
	// taken at their word, where a time under another name may only tell where a clip was cut from.
	native map[string]role
	// identifying lists further names whose texts identify the data even for a job that does not load them.
	identifying []string
	// without lists the roles that only `columns` can give to a field.
	without []role
	// truncates takes a segment between its own start and end as WeNet does, not to the nearest samples.
	truncates bool
	// asWeNet reads no name but its own, and clips a segment to its file however far past it that ends.
	asWeNet bool
	// zeroIsOpen takes a duration of 0 to mean up to the file's end.
	zeroIsOpen bool
	// stopCountsSamples takes whole numbers under start and stop for samples.
	stopCountsSamples bool
	// ownTimes gives a time's role to no usual name.
	ownTimes bool
	// hasShards says that a row with a shard's id lies in a tar, so that its path is no file's.
	hasShards bool
}

// rolesByName gives each of the names its usual role.
func rolesByName(names string) map[string]role {
	roles := map[string]role{}
	for name := range strings.FieldsSeq(names) {
		roles[name] = meaningOf(name).role
	}
	return roles
}
