package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Inspection is a batch, with what it was made from. It serves one goroutine, while its dataset is open.
type Inspection struct {
	Batch *batch.Batch
	Rows  []InspectedRow

	made *maker.Inspection
	// skipped has the keys of the planned rows that the skip list masks.
	skipped map[string]bool
}

// InspectedRow says where a row of a batch comes from. Its paths may hold credentials.
type InspectedRow struct {
	Key string
	// WhyInvalid is empty in a row with valid = 1.
	WhyInvalid string
	Manifest   string
	// Line counts from 1. It is 0 for a file found in a folder.
	Line int
	// Seconds is how much the row reads of its stored audio, if there is any.
	Seconds float64
	// UnknownTokens counts those of the row's Tokens that the vocabulary lacks. Both include dropped ones, and no special ones.
	Tokens, UnknownTokens int
	Sources               []InspectedSource
	// Texts are the batch's strings, and then the manifest's other texts.
	Texts []NamedText
}

// InspectedSource is a file that a row reads. Part says in words what it takes from there.
type InspectedSource struct {
	Name, Path, Part string
}

// NamedText is a field or a column of a row.
type NamedText struct {
	Name, Text string
}

// Inspect makes a rank's batch at a step from First to Steps-1, as [maker.Maker.Make] does.
func Inspect(ctx context.Context, e *dataset.Epoch, m *maker.Maker, rank, step int) (*Inspection, error) {
	return inspect(ctx, e, m, e.Schedule().Batch(rank, step), e.Order(rank, step))
}

// InspectUtterance makes a batch of the one utterance that [dataset.ItemList.Find] finds.
// Its row is always valid: for a damaged file it returns an error, even in training.
func InspectUtterance(ctx context.Context, e *dataset.Epoch, m *maker.Maker, name string) (*Inspection, error) {
	item, err := e.Items().Find(name)
	if err != nil {
		return nil, err
	}
	in, err := inspect(ctx, e, m, plan.Batch{Items: []uint32{uint32(item)}}, e.OrderOf(item))
	if err == nil && len(in.Batch.BadRows) > 0 {
		return nil, fmt.Errorf("%s is damaged: %s", e.Dataset().Catalog().Describe(e.Items().Rows()[item]), in.Batch.BadRows[0].Reason)
	}
	return in, err
}

// inspect makes the order that was cut from a planned batch.
func inspect(ctx context.Context, e *dataset.Epoch, m *maker.Maker, planned plan.Batch, o order.Order) (*Inspection, error) {
	made, err := m.Inspect(ctx, o)
	if err != nil {
		return nil, err
	}
	in := &Inspection{Batch: made.Batch, made: made, skipped: map[string]bool{}}
	// Rows may have been sorted and replaced since the plan, so they are found by key and not by position.
	indexed, listed := e.Dataset().Catalog(), map[identity]catalog.RowID{}
	for _, item := range dataset.ItemsOf(planned) {
		row := e.Items().Rows()[item]
		listed[identity{indexed.Key(row), e.Items().Occurrence(item)}] = row
		if e.Items().Skips(item) {
			in.skipped[indexed.Key(row)] = true
		}
	}
	for position, row := range made.Rows {
		in.Rows = append(in.Rows, in.describe(indexed, position, listed[identity{row.Key, row.Occurrence}], planned.Filler))
	}
	return in, nil
}

// An identity tells an item from all others of its epoch.
type identity struct {
	key        string
	occurrence int
}

func (in *Inspection) describe(indexed *catalog.Catalog, position int, listed catalog.RowID, filler bool) InspectedRow {
	p, row, origin := in.made.Program, &in.made.Rows[position], indexed.Origin(listed)
	described := InspectedRow{
		Key: row.Name(), WhyInvalid: in.whyInvalid(row, filler), Seconds: row.SecondsRead(),
		Manifest: indexed.Manifests[origin.Manifest], Line: int(origin.Line),
		Tokens: row.Tokens, UnknownTokens: row.UnknownTokens,
	}
	for _, read := range row.Reads {
		if read.Value != order.Absent {
			column := p.Values[read.Value]
			column.Channels = false // One source holds them all.
			described.Sources = append(described.Sources, InspectedSource{maker.PartName(column, read.Item, 0), read.Path, describePart(&read, p.Job.Channel)})
		}
	}
	for name, texts := range in.Batch.Strings {
		described.Texts = append(described.Texts, NamedText{name, texts[position]})
	}
	described.Texts = slices.DeleteFunc(described.Texts, func(t NamedText) bool { return t.Name == job.KeysField })
	slices.SortFunc(described.Texts, func(a, b NamedText) int { return cmp.Compare(a.Name, b.Name) })
	for i, column := range catalog.EachColumn(p.Columns) {
		if p.Pipeline.Computes(column.Name) {
			continue
		}
		text, present := indexed.Text(i, listed)
		if named := (NamedText{column.Name, text}); present && p.Values[i].Kind.Spelled() && !slices.Contains(described.Texts, named) {
			described.Texts = append(described.Texts, named)
		}
	}
	return described
}

func (in *Inspection) whyInvalid(row *maker.Row, filler bool) string {
	content := "It repeats another row"
	if row.Zeros {
		content = "It is made from zeros"
	}
	bad := slices.IndexFunc(in.Batch.BadRows, func(bad batch.BadRow) bool { return bad.Key == row.StandsFor })
	switch {
	case row.Valid:
		return ""
	case filler:
		return "The batch is filler, which only keeps its rank in step."
	case bad >= 0:
		return fmt.Sprintf("%s in the place of %q, which is unreadable: %s", content, row.StandsFor, in.Batch.BadRows[bad].Reason)
	case !in.skipped[row.StandsFor]:
		return fmt.Sprintf("%s in the place of a window of %q, which is shorter than its manifest says.", content, row.StandsFor)
	default:
		return fmt.Sprintf("%s in the place of %q, which is on the skip list.", content, row.StandsFor)
	}
}

func describePart(read *order.Read, defaultChannel job.Channel) string {
	var parts []string
	source := &read.Source
	if rate := float64(source.Rate); source.Encoding == 0 {
		end := source.Start + int64(source.Length)
		parts = append(parts, fmt.Sprintf("%.3f to %.3f s, samples [%d, %d) at %d Hz", float64(source.Start)/rate, float64(end)/rate, source.Start, end, source.Rate))
		if source.Width > 1 {
			parts = append(parts, fmt.Sprintf("channel %v of %d", order.AppendChannels(nil, source.Extent, defaultChannel), source.Width))
		}
	} else {
		parts = append(parts, fmt.Sprintf("an array of %d × %d", read.Whole.Length, source.Width))
		if source.Length < read.Whole.Length {
			parts = append(parts, fmt.Sprintf("its rows [%d, %d)", read.First, read.First+int(source.Length)))
		}
	}
	if source.Tracks != "" {
		var paths []string
		source.EachFile(func(file *catalog.Source) { paths = append(paths, pathname.Redact(file.Path)) })
		parts = append(parts, "made of tracks from "+cmp.Or(strings.Join(slices.Compact(paths), ", "), "no file"))
	} else if !source.Declared() && source.Size != source.FileSize {
		parts = append(parts, fmt.Sprintf("bytes [%d, %d)", source.Offset, source.Offset+source.Size))
	}
	return strings.Join(parts, " · ")
}

// Fields returns a row of each of the batch's tensors, as it is delivered. Each item of a list, and each channel, is a series of its own.
func (in *Inspection) Fields(position int) (fields []Series) {
	for i := range in.Batch.Tensors {
		t, cells := &in.Batch.Tensors[i], slices.All([]featurize.Span{{Start: position, Length: 1}})
		if i < len(in.made.Tensors) {
			cells = in.made.Tensors[i].Cells(position)
		}
		for item, cell := range cells {
			s := Series{Name: t.Name, Single: len(t.Shape) == 1, Length: 1, Width: 1}
			s.Floats, s.Ints = numbersOf(t, cell)
			switch {
			case s.Single && cell.Length > 1: // It describes the whole batch, as cu_seqlens does.
			case s.Single:
				fields = append(fields, s)
			default:
				fields = append(fields, in.interpret(s, &in.made.Tensors[i], position, item)...)
			}
		}
	}
	return fields
}

// interpret gives a place of a tensor the shape of the value that it was made from.
func (in *Inspection) interpret(s Series, t *featurize.Tensor, position, item int) (channels []Series) {
	field, index := t.Source()
	column, outline := in.made.Program.Values[index], in.made.Rows[position].Outlines[index]
	shape, steps := outline.Shape, t.Shape[1]
	if t.Packed() {
		steps = len(s.Ints) + len(s.Floats)
	}
	if column.List {
		shape = outline.Items[item]
	}
	if field.Take == featurize.MultiHot {
		shape = featurize.Shape{Length: steps, Width: 1}
	}
	count := 1
	switch {
	case column.Channels:
		count, steps, shape.Width = t.Shape[1], t.Shape[2], 1
	case field.TimeLast && len(t.Shape) == 3:
		steps = t.Shape[2]
		s.Floats, s.Ints = timeFirst(s.Floats, steps), timeFirst(s.Ints, steps)
	}
	s.Kind, s.Length, s.Width, s.Rate, s.sampleScale = column.Kind, min(shape.Length, steps), shape.Width, shape.Rate, float32(field.SampleScale)
	s.StepsPerSecond = shape.StepsPerSecond()
	s.Aligned = s.StepsPerSecond > 0 && in.made.Program.Pipeline.Aligned(index)
	for channel := range count {
		part, named := s, column
		named.Name = s.Name
		part.Name, part.Value = maker.PartName(named, item, channel), maker.PartName(column, item, channel)
		part.Floats = s.Floats[channel*len(s.Floats)/count:][:len(s.Floats)/count]
		channels = append(channels, part)
	}
	return channels
}

// Trace is what happened to a row on its way into the batch.
type Trace struct {
	// Stored is what the row reads of its audio, and Staged its audio after all stages.
	Stored, Staged []Series
	Draws          []maker.Draw
	Chats          [][]featurize.ChatToken
}

// Trace makes the row at a position again, and records its audio and its draws.
func (in *Inspection) Trace(ctx context.Context, position int) (Trace, error) {
	made, err := in.made.Trace(ctx, position)
	return Trace{Stored: audioSeries(made.Stored), Staged: audioSeries(made.Staged), Draws: made.Draws, Chats: made.Chats}, err
}
