package text

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// jsonObjectStart matches no line of a symbol and its id, not even one for a brace.
var jsonObjectStart = regexp.MustCompile(`^\s*\{\s*("(\\.|[^"\\\n])*"\s*:|\}\s*$)`)

func startsJSONObject(lines []string) bool {
	return jsonObjectStart.MatchString(strings.Join(lines[:min(len(lines), 8)], "\n"))
}

// readJSONTable reads a vocab.json: an object of symbols and their ids. As in wav2vec2's, | stands for a space that it lacks.
func readJSONTable(name, document string) (*Table, error) {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal([]byte(document), &entries); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			name = fmt.Sprintf("%s:%d", name, 1+strings.Count(document[:min(int(syntax.Offset), len(document))], "\n"))
		}
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if bytes.HasPrefix(entries["model"], []byte("{")) {
		return nil, fmt.Errorf("%s is a tokenizer.json: name it under tokenizer", name)
	}
	t := &Table{ids: make(map[string]int32, len(entries))}
	for _, symbol := range slices.Sorted(maps.Keys(entries)) {
		id, err := strconv.ParseInt(string(entries[symbol]), 10, 32)
		switch {
		case entries[symbol][0] == '{':
			return nil, fmt.Errorf("%s holds a vocabulary under %.40q, as one for several languages does: save the one that you need as a file of its own", name, symbol)
		case err != nil || id < 0 || id > maxID:
			return nil, fmt.Errorf("%s: the symbol %.40q has %.40s, which is not an id of 0 or more", name, symbol, entries[symbol])
		}
		t.set(symbol, int32(id))
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s lists no symbols", name)
	}
	if t.id(" ") == noID && t.id("|") != noID {
		t.space = "|"
	}
	return t, nil
}
