package index

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/python"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/pkg/example"
)

var kindsByPythonType = map[python.Type]catalog.Kind{
	python.Text: catalog.Text, python.Number: catalog.Number, python.Integer: catalog.Integer,
	python.Floats: catalog.Frames, python.Integers: catalog.Integers, python.Chat: catalog.Chat, python.Segments: catalog.Segments,
}

// computeInputs gives a function the columns that it reads. It is safe for concurrent use.
type computeInputs struct {
	catalog *catalog.Catalog
	store   *storage.Store
	columns []computeInput
	// With a row's key, seed and drawKey address its draws.
	seed, drawKey uint64
}

type computeInput struct {
	id catalog.ColumnID
	// name is the one in the job, and given is the type in Python.
	name  string
	given python.Type
}

// newComputeInputs takes the digests of the columns that have been computed.
func newComputeInputs(c *catalog.Catalog, computation *job.Computation, origins map[string]string, store *storage.Store) (*computeInputs, error) {
	in := &computeInputs{catalog: c, store: store, drawKey: rng.Hash(computation.To[0].Name)}
	var names []string
	for _, column := range c.Columns {
		names = append(names, column.Name)
	}
	for _, name := range computation.From {
		// A field that the job does not keep in all its entries is there as text.
		id := slices.Index(names, job.ComparedColumn(name))
		if own := slices.Index(names, name); own >= 0 && (id < 0 || c.Columns[own].Kind != catalog.Text || origins[name] != "") {
			id = own
		}
		if id < 0 {
			return nil, strict.Unknown("column", name, names)
		}
		input := computeInput{id: catalog.ColumnID(id), name: name}
		for given, kind := range kindsByPythonType {
			if kind == c.Columns[id].Kind {
				input.given = given
			}
		}
		if computation.TakesTexts() {
			if !slices.Contains([]python.Type{python.Text, python.Number, python.Integer}, input.given) {
				return nil, fmt.Errorf("{%s} in messages takes a text or a number, but that column holds neither: "+
					"put a placeholder there and name it under expand, or make a text of the column under compute", name)
			}
			input.given = python.Text
		}
		if input.given == "" {
			return nil, fmt.Errorf("%s is audio, but compute sees no samples: use the stage python", name)
		}
		in.columns = append(in.columns, input)
	}
	return in, nil
}

// digest covers what the catalog's own digests leave out of the inputs. origins has the digests of the computed columns.
func (in *computeInputs) digest(origins map[string]string) (digest string) {
	for _, column := range in.columns {
		stored := in.catalog.Columns[column.id]
		digest += fmt.Sprintf(" %q %s %s %s", stored.Name, stored.Kind, origins[stored.Name], in.catalog.OptionalDigest(column.id))
		if column.given.IsArray() {
			digest += fmt.Sprint(in.catalog.Files.Written) // An array's file may be written anew with the same size and head.
		}
	}
	return digest
}

// of returns a row's arguments or, if it lacks one, what its computed cells must say.
func (in *computeInputs) of(ctx context.Context, row catalog.RowID) (call python.Row, unfit string, err error) {
	c := in.catalog
	draws := rng.New(in.seed, 0, rng.Hash(c.Key(row)), uint64(c.Origin(row).Repeat)).Fork(in.drawKey)
	call = python.Row{Key: c.Key(row), Seed: draws.Uint64(), Arguments: make([]python.Value, len(in.columns))}
	for i, column := range in.columns {
		text, present := c.Text(column.id, row)
		argument := python.Value{Type: column.given, Text: text}
		switch {
		case !present && c.WhyUnfit(column.id, row) != "":
			return call, c.WhyUnfit(column.id, row), nil
		case !present:
			return call, "it has no " + column.name, nil
		case column.given == python.Segments:
			argument = python.SegmentsValue(example.Segments(text).AppendAll(nil))
		case column.given.IsArray():
			argument, err = in.readArray(ctx, column, row)
		}
		if _, passing := errors.AsType[*storage.Error](err); passing || ctx.Err() != nil {
			return call, "", errors.Join(err, ctx.Err())
		}
		if err != nil {
			return call, shown(fmt.Sprintf("its %s, %s: %v", column.name, text, err)), nil
		}
		call.Arguments[i] = argument
	}
	return call, "", nil
}

func (in *computeInputs) readArray(ctx context.Context, column computeInput, row catalog.RowID) (value python.Value, err error) {
	source := in.catalog.Source(column.id, row)
	value = python.Value{Type: column.given, Shape: []int{int(source.Length), int(source.Width)}}
	if in.catalog.Columns[column.id].Axes == 1 {
		value.Shape = value.Shape[:1]
	}
	size := int(source.Length) * int(source.Width)
	if size == 0 {
		return value, nil
	}
	var file io.ReaderAt = strings.NewReader(source.Inline)
	if source.Inline == "" {
		opened, err := in.store.Open(ctx, source.Path)
		if err != nil {
			return value, err
		}
		defer opened.Close()
		file = opened
	}
	var reader array.Reader
	if column.given == python.Integers {
		value.Ints = make([]int64, size)
		return value, reader.Ints(file, probe.RefOf(&source), int(source.Start), value.Ints)
	}
	value.Floats = make([]float32, size)
	return value, reader.Floats(file, probe.RefOf(&source), int(source.Start), value.Floats)
}

// fillCell stores a result as a manifest's reader stores a kept column of that type.
func fillCell(cell *catalog.Cell, value *python.Value) error {
	switch {
	case value.Type == python.Segments:
		segments, err := value.Segments()
		cell.Text = string(example.PackSegments(segments))
		return err
	case !value.Type.IsArray():
		cell.Text = value.Text
		return nil
	}
	stored, encoding := array.PackFloats(value.Floats)
	if value.Type == python.Integers {
		stored, encoding = array.PackInts(value.Ints)
	}
	extent := catalog.Extent{Length: uint32(value.Shape[0]), Width: 1, Encoding: uint16(encoding.WithOneAxis())}
	if len(value.Shape) == 2 {
		extent.Width, extent.Encoding = uint32(value.Shape[1]), uint16(encoding)
	}
	cell.Axes, cell.Source = len(value.Shape), catalog.Source{Extent: extent, Inline: stored}
	return nil
}
