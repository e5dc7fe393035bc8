// Package python describes a job's Python functions, and the values that pass to and from them.
//
// It starts no process, so any program can check a job that has such functions. Package runner calls them.
package python

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	defaultTimeout = time.Minute
	maxTimeout     = 24 * time.Hour
)

// A Function is all that a process needs to call one.
type Function struct {
	// Call is FILE.py:NAME or module:NAME.
	Call string
	// Source is the text of the file, and Path is where it was read. A module has neither.
	Source, Path string
	// With holds keyword arguments: whatever has a form in JSON, and floats that are not finite.
	With map[string]any
	// Unreadable names a class of exception with which the function says that just one row is at fault.
	Unreadable string
	// Timeout limits the call for one row. See [Function.TimeLimit].
	Timeout time.Duration
	// Unrepeatable lets a stage's function give other results for the same row and draws.
	Unrepeatable bool
}

// Options are the keys with which a job names a function.
type Options struct {
	// Call is `FILE.py:NAME`, whose file travels with the job and counts in its digest, or `module:NAME` of an installed module.
	// In a job that is a dict it may be the function itself.
	Call string `yaml:"call" required:"true"`
	// With gives keyword arguments. A map among them keeps the order of its keys.
	With map[string]any `yaml:"with,omitempty"`
	// Timeout is the most seconds that one row may take. The default is 60.
	Timeout float64 `yaml:"timeout,omitempty" digest:"-"`
}

var dottedName = regexp.MustCompile(`^[\pL_][\pL\pN_]*(\.[\pL_][\pL\pN_]*)*$`)

// Function checks the options, and takes in the function's file through read. Relative paths start at root. Its errors carry the key.
func (o *Options) Function(root string, read func(path string) ([]byte, error)) (f Function, err error) {
	place, name := splitCall(o.Call)
	file, inFile := FileOf(o.Call)
	switch {
	case !dottedName.MatchString(name) || !inFile && !dottedName.MatchString(place):
		return f, strict.Errorf("call", "%q names no function: write FILE.py:NAME, or module:NAME for an installed module", o.Call)
	case !(0 <= o.Timeout && o.Timeout <= maxTimeout.Seconds()):
		return f, strict.Errorf("timeout", "must be above 0 and at most %g seconds", maxTimeout.Seconds())
	}
	f = Function{Call: o.Call, With: strict.Typed(o.With).(map[string]any), Timeout: time.Duration(o.Timeout * float64(time.Second))}
	if inFile {
		source, err := read(file)
		f.Source, f.Path = string(source), pathname.Resolve(root, file)
		return f, strict.At(err, "call")
	}
	return f, nil
}

func splitCall(call string) (place, name string) {
	colon := strings.LastIndexByte(call, ':')
	return call[:max(colon, 0)], call[colon+1:]
}

// FileOf returns the file that a call names, and false if it names a module.
func FileOf(call string) (path string, inFile bool) {
	place, _ := splitCall(call)
	return place, strings.HasSuffix(place, ".py")
}

// Name returns the function's name within its file or module.
func (f *Function) Name() string {
	_, name := splitCall(f.Call)
	return name
}

// Identity is the same for two functions that have the same code and arguments, wherever their files lie.
func (f *Function) Identity() string {
	name := f.Call
	if _, inFile := FileOf(f.Call); inFile {
		name = f.Name()
	}
	return fmt.Sprintf("%q %q %s", name, f.Source, f.Keywords())
}

// TimeLimit returns how long the call for one row may take.
func (f *Function) TimeLimit() time.Duration { return cmp.Or(f.Timeout, defaultTimeout) }

// Keywords returns With as Python's json module reads it. Equal arguments give equal texts.
func (f *Function) Keywords() string { return string(appendJSON(nil, f.With)) }

// appendJSON differs from package json in that a float stays a float, even if it is whole or not finite.
func appendJSON(out []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		var pairs strict.Ordered
		for _, key := range slices.Sorted(maps.Keys(value)) {
			pairs = append(pairs, strict.Pair{Key: key, Value: value[key]})
		}
		return appendJSON(out, pairs)
	case strict.Ordered:
		var entries []string
		for _, pair := range value {
			entries = append(entries, fmt.Sprintf("%s:%s", appendJSON(nil, pair.Key), appendJSON(nil, pair.Value)))
		}
		return fmt.Appendf(out, "{%s}", strings.Join(entries, ","))
	case []any:
		out = append(out, '[')
		for i, item := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, item)
		}
		return append(out, ']')
	case float64:
		return append(out, infinities.Replace(strconv.FormatFloat(value, 'e', -1, 64))...)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // A job holds only maps, lists and scalars.
	}
	return append(out, encoded...)
}

var infinities = strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity")
