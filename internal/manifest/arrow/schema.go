package arrow

import "fmt"

const (
	maxDepth  = 32
	maxFields = 10_000
)

// Kind says how a field's values are read.
type Kind int

// The kinds of field.
const (
	// Unread is that of a type such as a date or a union, whose values are passed over.
	Unread Kind = iota
	// Null has only nulls.
	Null
	// These have a [Column.Text].
	Bool
	Signed
	Unsigned
	Float
	String
	// Binary has a [Column.Text] too, and a [Column.Range].
	Binary
	// List has one child, and [Column.Items].
	List
	// Struct has a child for each of its members.
	Struct
)

// Field describes a column, or a part of one.
type Field struct {
	Name     string
	Kind     Kind
	Children []*Field

	// buffers counts those that a batch has for the field, of which the first tells its nulls. A view has further ones.
	buffers int
	isView  bool
	// width is the bytes of a number or of an offset. It is 0 for a list that has no offsets, but fixedSize items in each row.
	width, fixedSize int
	// index, if set, describes what a batch holds in place of the values: their places in the dictionary of this number.
	index      *Field
	dictionary int64
}

// HoldsBytes reports whether each value is a run of bytes, which has a [Column.Range]. Some corpora save those as lists.
func (f *Field) HoldsBytes() bool {
	if f.Kind == List {
		item := f.Children[0]
		return (item.Kind == Signed || item.Kind == Unsigned) && item.width == 1 && item.index == nil
	}
	return f.Kind == Binary && f.index == nil
}

// The types that have parameters which matter here, by their numbers in the format.
const (
	typeInt           = 2
	typeFloat         = 3
	typeUnion         = 14
	typeFixedSizeList = 16
)

// layouts has what a type's number alone says of a field.
var layouts = map[int64]Field{
	1:                 {Kind: Null},
	typeInt:           {Kind: Unsigned, buffers: 2},
	typeFloat:         {Kind: Float, buffers: 2},
	4:                 {Kind: Binary, buffers: 3, width: 4},
	5:                 {Kind: String, buffers: 3, width: 4},
	6:                 {Kind: Bool, buffers: 2},
	7:                 {buffers: 2}, // Decimal
	8:                 {buffers: 2}, // Date
	9:                 {buffers: 2}, // Time
	10:                {buffers: 2}, // Timestamp
	11:                {buffers: 2}, // Interval
	12:                {Kind: List, buffers: 2, width: 4},
	13:                {Kind: Struct, buffers: 1},
	typeUnion:         {buffers: 1},
	15:                {buffers: 2}, // FixedSizeBinary
	typeFixedSizeList: {Kind: List, buffers: 1},
	17:                {Kind: List, buffers: 2, width: 4}, // A map is a list of keys and values.
	18:                {buffers: 2},                       // Duration
	19:                {Kind: Binary, buffers: 3, width: 8},
	20:                {Kind: String, buffers: 3, width: 8},
	21:                {Kind: List, buffers: 2, width: 8},
	22:                {}, // RunEndEncoded
	23:                {Kind: Binary, buffers: 2, isView: true},
	24:                {Kind: String, buffers: 2, isView: true},
	25:                {buffers: 3}, // ListView
	26:                {buffers: 3}, // LargeListView
}

// The numbers of the fields in the tables of a schema.
const (
	schemaEndianness, schemaFields                                      = 0, 1
	fieldName, fieldTypeNumber, fieldType, fieldEncoding, fieldChildren = 0, 2, 3, 4, 5
	encodingID, encodingIndexType                                       = 0, 1
	intBits, intIsSigned                                                = 0, 1
	// typeParameter is a float's precision, a union's mode, and a fixed list's size.
	typeParameter = 0
)

// A schemaReader counts the fields, since damaged metadata could refer to one many times.
type schemaReader struct {
	fields int
	// encoded has the fields that have a dictionary, by its number.
	encoded map[int64]*Field
}

func (r *schemaReader) readAll(tables []table, depth int) (fields []*Field, err error) {
	r.fields += len(tables)
	if r.fields > maxFields || depth > maxDepth {
		return nil, fmt.Errorf("its schema is over the limit of %d fields or %d levels of nesting", maxFields, maxDepth)
	}
	for _, t := range tables {
		field, err := r.read(t, depth)
		if err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	return fields, nil
}

func (r *schemaReader) read(t table, depth int) (_ *Field, err error) {
	number, parameters := t.number(fieldTypeNumber, 1), t.table(fieldType)
	f, known := layouts[number]
	f.Name = t.text(fieldName)
	if !known {
		return nil, fmt.Errorf("its column %q has a type, number %d, that is newer than this reader: save the table without it", f.Name, number)
	}
	switch number {
	case typeInt:
		f.setInteger(parameters)
	case typeFloat:
		f.width = 2 << min(parameters.number(typeParameter, 2), 2)
	case typeUnion:
		f.buffers += int(min(parameters.number(typeParameter, 2), 1))
	case typeFixedSizeList:
		f.fixedSize = int(parameters.number(typeParameter, 4))
	}
	if encoding := t.table(fieldEncoding); encoding.at != 0 {
		f.index, f.dictionary = &Field{Kind: Signed, buffers: 2, width: 4}, encoding.number(encodingID, 8)
		if indexType := encoding.table(encodingIndexType); indexType.at != 0 {
			f.index.setInteger(indexType)
		}
		r.encoded[f.dictionary] = &f
	}
	if f.Children, err = r.readAll(t.tables(fieldChildren), depth+1); err != nil {
		return nil, err
	}
	if f.Kind == List && len(f.Children) != 1 {
		return nil, errDamaged
	}
	if f.index != nil && len(f.Children) > 0 {
		f.Kind = Unread
	}
	return &f, nil
}

func (f *Field) setInteger(parameters table) {
	f.Kind, f.width = Unsigned, int(min(max(parameters.number(intBits, 4)/8, 1), 8))
	if parameters.number(intIsSigned, 1) != 0 {
		f.Kind = Signed
	}
}
