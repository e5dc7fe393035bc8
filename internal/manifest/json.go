package manifest

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A record is a manifest's row by column, with every value as text. A null is absent.
type record map[string]string

// parseRecord reads a JSON object. Lists and objects within it are kept as their JSON.
func parseRecord(text string) (record, error) { return parseRecordIn(record{}, text) }

// parseRecordIn is parseRecord for a caller that has done with an earlier record, whose memory it uses again.
func parseRecordIn(room record, text string) (record, error) {
	clear(room)
	if splitObject(text, room) {
		return room, nil
	}
	var fields record
	err := decodeJSON(text, &fields)
	return fields, err
}

// recordOf returns the fields of a JSON object, and none for any other text.
func recordOf(text string) record {
	fields, _ := parseRecord(text)
	return fields
}

// UnmarshalJSON reads a record that is part of a larger value.
func (r *record) UnmarshalJSON(data []byte) error {
	fields := record{}
	if !splitObject(string(data), fields) {
		return json.Unmarshal(data, new(map[string]any))
	}
	*r = fields
	return nil
}

// An objectDecoder is kept between lines, as making one costs more than a line does.
type objectDecoder struct {
	jsontext.Decoder
	source strings.Reader
}

var (
	objectDecoders = sync.Pool{New: func() any { return new(objectDecoder) }}
	lenientJSON    = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// splitObject adds to fields those of text, and reports whether that is one object in standard JSON.
// The names and values share text's memory where they can.
func splitObject(text string, fields record) bool {
	d := objectDecoders.Get().(*objectDecoder)
	defer objectDecoders.Put(d)
	d.source.Reset(text)
	d.Reset(&d.source, lenientJSON...)
	if opening, err := d.ReadToken(); err != nil || opening.Kind() != '{' {
		return false
	}
	for d.PeekKind() == '"' {
		name, nameErr := nextJSON(&d.Decoder, text)
		value, err := nextJSON(&d.Decoder, text)
		if nameErr != nil || err != nil {
			return false
		}
		if value != "null" {
			fields[unquoteJSON(name)] = unquoteJSON(value)
		}
	}
	_, closingErr := d.ReadToken()
	_, err := d.ReadToken()
	return closingErr == nil && errors.Is(err, io.EOF)
}

// nextJSON returns the next name or value of a decoder that reads text, as it stands there.
func nextJSON(d *jsontext.Decoder, text string) (string, error) {
	value, err := d.ReadValue()
	if err != nil {
		return "", err
	}
	end := int(d.InputOffset())
	return text[end-len(value) : end], nil
}

// unquoteJSON returns the text of a valid JSON string, and any other value as it is.
func unquoteJSON(value string) string {
	switch {
	case value[0] != '"':
		return value
	case !strings.Contains(value, `\`):
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value) // Half of a surrogate pair is replaced.
	return string(text)
}

// isNested reports whether a record's value looks like a list or an object.
func isNested(value string) bool {
	return value != "" && (value[0] == '[' || value[0] == '{') && json.Valid([]byte(value))
}

// number reads a field that may be absent or blank, and then is otherwise.
func (r record) number(field string, otherwise float64) (float64, error) {
	if field == "" || strings.TrimSpace(r[field]) == "" {
		return otherwise, nil
	}
	return parseNumber(field, r[field])
}

// pythonNumber matches what Python's json writes for a number that is not finite.
// It matches strings too, so that the same words inside one are passed over.
var pythonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// decodeJSON stores a JSON text in what into points to, and words its errors for
// the user. NaN, which pandas writes for a missing value, is null. Infinity is that word as a string.
func decodeJSON(text string, into any) error {
	err := json.Unmarshal([]byte(text), into)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		text = pythonNumber.ReplaceAllStringFunc(text, standardJSON)
		err = json.Unmarshal([]byte(text), into)
	}
	// An error from an UnmarshalJSON method lacks its field, which only the newer interface tells.
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field == "" {
		if located, ok := errors.AsType[*jsonv2.SemanticError](jsonv2.Unmarshal([]byte(text), into)); ok {
			mistyped.Field = strings.Join(slices.Collect(located.JSONPointer.Tokens()), ".")
		}
	}
	return explainJSON(err)
}

func standardJSON(token string) string {
	switch token[0] {
	case '"':
		return token
	case 'N':
		return "null"
	default:
		return `"` + token + `"`
	}
}

// explainJSON rewords an error of encoding/json, whose own messages name Go's types. It returns others as they are.
func explainJSON(err error) error {
	if malformed, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not valid JSON (%w, near byte %d)", malformed, malformed.Offset)
	}
	mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	subject := "it"
	if mistyped.Field != "" {
		subject = fmt.Sprintf("its field %q", mistyped.Field)
	}
	kind, _, _ := strings.Cut(mistyped.Value, " ")
	return fmt.Errorf("%s is %s, but must be %s", subject, jsonKinds[kind], jsonKindFor(mistyped.Type))
}

var jsonKinds = map[string]string{"array": "a list", "object": "an object", "string": "a string", "number": "a number", "bool": "true or false", "null": "null"}

func jsonKindFor(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return jsonKindFor(t.Elem())
	case reflect.Slice, reflect.Array:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	default:
		return "a number"
	}
}

// numberOrText is a JSON string or number, as text.
type numberOrText string

func (s *numberOrText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' && !bytes.Contains(data, []byte(`\`)) {
		*s = numberOrText(data[1 : len(data)-1])
		return nil
	}
	if data[0] == '-' || '0' <= data[0] && data[0] <= '9' || data[0] == 't' || data[0] == 'f' {
		*s = numberOrText(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(s))
}

// parseNumber reads a finite number that is not negative, such as a time.
func parseNumber(name, text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(number >= 0) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("%s is %.40q, but must be a number of 0 or more, such as 1.5", name, text)
	}
	return number, nil
}
