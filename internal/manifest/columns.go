package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

const noColumn = format.NoColumn

// namesByRole returns what `columns` says, indexed by role.
func namesByRole(c format.Columns) [roleCount]string {
	return [roleCount]string{"", c.Audio, c.Key, c.Text, c.Speaker, c.Start, c.End, c.Duration, c.Channel, c.SampleRate}
}

// requireAmong refuses a field that the user has named and the data lacks.
func requireAmong(c format.Columns, names []string) error {
	for r, name := range namesByRole(c) {
		if name != "" && name != noColumn && !slices.Contains(names, name) && !isNestedTimeAmong(name, names) {
			return strict.At(strict.Unknown("column", name, names), "columns", role(r).String())
		}
	}
	return nil
}

// A field is a name that a row has, with what it means there.
type field struct {
	name string
	meaning
	// native says that the user or the format gave the field its role, and not only its usual name.
	native bool
	// named says that the user did.
	named bool
}

// A roleFinder gives the fields of one file's rows their roles. It is safe for concurrent use.
type roleFinder struct {
	*dialect
	// given has what `columns` says of each role: a name, noColumn or nothing.
	given [roleCount]string
	// named has a field for each role that the user has named one for.
	named [roleCount]*field
	// unit is the one that `columns` gives, or inUnnamedUnit.
	unit unit
	// fields holds a *field for each name that has been seen, since reading a name is slow.
	fields sync.Map
	// latest is the layout that a row was last given, which most rows share with their neighbours.
	latest atomic.Pointer[layout]
}

func newRoleFinder(columns format.Columns, d *dialect) *roleFinder {
	f := &roleFinder{dialect: d, given: namesByRole(columns), unit: unitNamed(columns.Unit)}
	for r, name := range f.given {
		if name == "" || name == noColumn {
			continue
		}
		f.named[r] = &field{name: name, meaning: meaning{role: role(r), unit: inUnnamedUnit}, native: true, named: true}
		if m := meaningOf(name); m.role.isTime() {
			f.named[r].unit = m.unit
		}
	}
	return f
}

// hasAudio is false for data that the job reads without audio.
func (f *roleFinder) hasAudio() bool { return f.given[audioRole] != noColumn }

// fieldNamed returns what a name means in this file, whatever other fields a row has. The user's choice for
// a role takes that role from all other names, and the format's own names rank before the usual ones.
func (f *roleFinder) fieldNamed(name string) *field {
	if known, seen := f.fields.Load(name); seen {
		return known.(*field)
	}
	// This is more than any rank, so a native name comes before all others.
	const nativeLead = 100
	made := &field{name: strings.Clone(name), meaning: meaningOf(name)}
	if r, native := f.native[strings.ToLower(name)]; native {
		made.role, made.native, made.needsPair = r, true, false
		made.rank -= nativeLead
	}
	takenAsTime := made.role.isTime() && slices.Contains(f.given[startRole:durationRole+1], name)
	isForeign := !made.native && (f.asWeNet || f.ownTimes && made.role.isTime())
	if f.given[made.role] != "" || takenAsTime || slices.Contains(f.without, made.role) || isForeign {
		made.role = noRole
	}
	f.fields.Store(made.name, made)
	return made
}

// A layout has the field for each role of a row, or nil where it has none. Rows share it, so it never changes.
type layout struct {
	finder *roleFinder
	of     [roleCount]*field
	// names has all of the row's fields, with a role or without.
	names []string
	// spans has those of the names under which a row may nest a start and an end, such as "segment". The transcript is never one.
	spans []string
	// fromHeader says that no row of the file has other fields.
	fromHeader bool
}

// with returns a copy of the layout in which the role has another field, or none.
func (l *layout) with(r role, f *field) *layout {
	changed := *l
	changed.of[r] = f
	return &changed
}

// layoutOf returns the layout of a JSON row, whose fields may be other than its neighbours'. It adds to the fields the times that are nested in them.
func (f *roleFinder) layoutOf(fields record) (*layout, error) {
	l, err := f.layoutOfNames(fields)
	if err != nil {
		return nil, err
	}
	return l.withNestedTimes(fields)
}

// layoutOfNames is find, but spares its cost for a row with the same names as the last.
func (f *roleFinder) layoutOfNames(fields record) (*layout, error) {
	lacks := func(name string) bool {
		_, present := fields[name]
		return !present
	}
	if l := f.latest.Load(); l != nil && len(l.names) == len(fields) && !slices.ContainsFunc(l.names, lacks) {
		return l, nil
	}
	l, err := f.find(slices.Collect(maps.Keys(fields)))
	f.latest.Store(l)
	return l, err
}

// find chooses among the names of a header, or of one row. It refuses two that are equally likely.
func (f *roleFinder) find(names []string) (*layout, error) {
	candidates := make([]*field, 0, 16)
	for _, name := range names {
		if candidate := f.fieldNamed(name); candidate.role != noRole {
			candidates = append(candidates, candidate)
		}
	}
	l := &layout{finder: f, of: f.named, names: names}
	var ties [roleCount]*field
	for _, candidate := range candidates {
		r := f.roleAmong(candidate, candidates)
		switch best := l.of[r]; {
		case r == noRole, f.given[r] != "":
		case best == nil || candidate.rank < best.rank:
			l.of[r], ties[r] = candidate, nil
		case candidate.rank == best.rank && candidate != best:
			ties[r] = candidate
		}
	}
	l.spans = slices.DeleteFunc(spansAmong(names), func(span string) bool { return span == l.name(textRole) })
	l.dropUnusedTimes(ties[durationRole] != nil)
	for r, tied := range ties {
		if chosen := l.of[r]; tied != nil && chosen != nil {
			both := []string{min(chosen.name, tied.name), max(chosen.name, tied.name)}
			advice := ""
			if chosen.doubtful {
				advice = ", or write columns: " + l.timesOff() + " if they are no times in the audio"
			}
			return nil, fmt.Errorf("each of the fields %q could be the %s: choose with columns: {%[2]s: %s}%s", both, role(r), both[0], advice)
		}
	}
	return l, nil
}

// roleAmong settles the names whose role depends on the row's other fields. An offset beside an onset is an end.
// A name that needs a pair, such as from, has its role only beside its counterpart, such as to. For a doubtful
// one, that must be of the same owner: answer_start pairs with answer_end, and not with end.
func (f *roleFinder) roleAmong(candidate *field, all []*field) role {
	counterpart := startRole
	switch {
	case candidate.word == "offset" && slices.ContainsFunc(all, func(other *field) bool { return other.word == "onset" && other.owner == candidate.owner }):
		return endRole
	case !candidate.needsPair:
		return candidate.role
	case candidate.role == startRole:
		counterpart = endRole
	}
	paired := slices.ContainsFunc(all, func(other *field) bool {
		return other.role == counterpart && (!other.needsPair && !candidate.doubtful || other.owner == candidate.owner)
	})
	if paired || f.named[counterpart] != nil && !candidate.doubtful {
		return candidate.role
	}
	return noRole
}

// dropUnusedTimes leaves out the times that the row's segment does not depend on, lest they be refused for nothing.
func (l *layout) dropUnusedTimes(twoDurations bool) {
	start, end, duration := l.of[startRole], l.of[endRole], l.of[durationRole]
	switch {
	case duration == nil:
		// Nothing says the same as another field.
	case start != nil && start.native && start.word == "offset" && duration.native && end != nil && !end.native:
		l.of[endRole] = nil // An offset goes with a duration, and the end is one in some other recording.
	case start != nil && !start.doubtful && end != nil && end.doubtful && !duration.needsPair:
		l.of[endRole] = nil // It is that of another pair, such as start_line and end_line.
	case start != nil && end == nil, duration.named:
		// The segment needs the duration, or the user has asked for it.
	case twoDurations, duration.needsPair, duration.unit == inUnknownUnit:
		l.of[durationRole] = nil // It would only check the file's length, and may be no duration at all.
	}
}

// findInHeader is find for a file whose rows all have the same fields.
func (f *roleFinder) findInHeader(columns format.Columns, header []string) (*layout, error) {
	if err := requireAmong(columns, header); err != nil {
		return nil, err
	}
	l, err := f.find(header)
	if err != nil {
		return nil, err
	}
	if l.of[audioRole] == nil && f.hasAudio() {
		return nil, errNoAudioAmong(header)
	}
	l.fromHeader = true
	return l, nil
}

func errNoAudioAmong(names []string) error {
	return fmt.Errorf("none of the fields %.80q is known to hold audio: name it with columns: {audio: NAME}, or write {audio: none} for data without", names[:min(len(names), 40)])
}

// name returns the name of the role's field, or "" if there is none.
func (l *layout) name(r role) string {
	if l.of[r] == nil {
		return ""
	}
	return l.of[r].name
}

// value returns what a row has for the role, or "" if it has nothing.
func (l *layout) value(fields record, r role) string {
	if l.of[r] == nil {
		return ""
	}
	return fields[l.of[r].name]
}
