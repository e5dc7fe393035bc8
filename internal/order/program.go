package order

import (
	"fmt"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// Absent is the index of a value or a column that a job does not have.
const Absent = -1

// ValueOf returns the index of the value that a column is read into, or Absent for an absent column.
// The values start with the columns, so it is the same number. A value that a stage adds has no column.
func ValueOf(column catalog.ColumnID) int { return int(column) }

// A Program is a job fitted to a catalog's columns. It never changes, so it is safe for concurrent use.
type Program struct {
	Job *job.Job
	// Columns are the pipeline's inputs, in order. See [ValueOf].
	Columns  []catalog.Column
	Pipeline *featurize.Pipeline
	Collator *featurize.Collator
	// Values lists the columns, and then what the stages make of them.
	Values []featurize.Column
	// Loaded lists the columns that making a batch needs.
	Loaded []catalog.ColumnID
	// Supplied lists the values that a [Row] has a cell for: those of Loaded, those of each of
	// the pipeline's partners, and then those of its automatic tables.
	Supplied []int
	// Alignment finds the rows whose columns cannot belong together.
	Alignment featurize.AlignmentCheck
	// SortRows is the value by whose length a batch's rows are sorted. It may be absent.
	SortRows int
}

var valueKinds = map[catalog.Kind]featurize.Kind{
	catalog.Audio: featurize.Audio, catalog.AudioList: featurize.Audio, catalog.Frames: featurize.Frames, catalog.Integers: featurize.Integers,
	catalog.Text: featurize.Text, catalog.Number: featurize.Number, catalog.Integer: featurize.Integer,
	catalog.Segments: featurize.Segments, catalog.Chat: featurize.Text,
}

// inputOf describes a column to the stages. Beside the audio and features with a rate, only the columns that the job keeps can lie on the timeline.
func inputOf(j *job.Job, column catalog.Column) featurize.Column {
	input := featurize.Column{
		Name: column.Name, Kind: valueKinds[column.Kind], List: column.Kind == catalog.AudioList, Axes: column.Axes, FrameRate: column.FrameRate,
		Apart: column.Name != job.AudioValue && column.FrameRate == 0,
	}
	input.Channels = input.Kind == featurize.Audio && j.Channel.Apart
	if kept := j.KeptColumns().Named(column.Name); kept != nil {
		input.FrameRate, input.Apart = kept.Rate, !kept.OnTimeline()
	}
	return input
}

// Compile fits a checked job to the columns of its catalog.
func Compile(j *job.Job, columns []catalog.Column) (*Program, error) {
	inputs, names := make([]featurize.Column, len(columns)), columnNames(columns)
	for i, column := range columns {
		inputs[i] = inputOf(j, column)
	}
	p := &Program{Job: j, Columns: columns}
	var err error
	if p.Pipeline, p.Collator, err = j.Compile(inputs); err != nil {
		return nil, fmt.Errorf("the job does not fit its data, whose utterances have %s: %w", strings.Join(names, ", "), err)
	}
	p.Values = p.Pipeline.Values()
	if p.SortRows, err = p.Value(j.Batch.SortRows); err != nil {
		return nil, strict.At(err, "batch", "sort_rows")
	}
	if j.Batch.SortRowsAsStored {
		p.SortRows = ValueOf(p.Column(j.Batch.SortRows))
		if p.SortRows == Absent {
			return nil, strict.At(strict.Unknown("column", j.Batch.SortRows, names), "batch", "sort_rows")
		}
	}
	for column := range catalog.EachColumn(columns) {
		if value := ValueOf(column); p.Collator.Uses(value) || value == p.SortRows {
			p.Loaded, p.Supplied = append(p.Loaded, column), append(p.Supplied, value)
		}
	}
	for _, partner := range p.Pipeline.Partners() {
		for _, taken := range partner.Values {
			p.Supplied = append(p.Supplied, taken.Value)
		}
	}
	for _, table := range p.Pipeline.AutoTables() {
		p.Supplied = append(p.Supplied, table.Value)
	}
	p.Alignment = p.Collator.AlignmentCheck()
	return p, nil
}

// Value returns the index of the named value after all stages, or Absent for no name.
func (p *Program) Value(name string) (int, error) {
	if name == "" {
		return Absent, nil
	}
	return p.Pipeline.Index(name)
}

// FirstValue returns the index of the first of the named values that exists, or Absent.
func (p *Program) FirstValue(names ...string) int {
	for _, name := range names {
		if index, err := p.Pipeline.Index(name); err == nil {
			return index
		}
	}
	return Absent
}

// FirstMeasurable is FirstValue among audio and arrays: a manifest may keep a text under any name.
func (p *Program) FirstMeasurable(names ...string) int {
	for _, name := range names {
		if index := p.FirstValue(name); index != Absent && p.Values[index].Kind.HasSteps() {
			return index
		}
	}
	return Absent
}

// Column returns the index of the named column, or Absent.
func (p *Program) Column(name string) catalog.ColumnID {
	for i, column := range catalog.EachColumn(p.Columns) {
		if column.Name == name {
			return i
		}
	}
	return Absent
}

// RequireColumn refuses a name that is neither empty nor a column's.
func (p *Program) RequireColumn(name string) error {
	if name == "" || p.Column(name) != Absent {
		return nil
	}
	return strict.Unknown("column", name, columnNames(p.Columns))
}

func columnNames(columns []catalog.Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}

// shapeOf returns the shape in which a source enters the pipeline as a value. Its width is 0 if the file lacks the job's channel.
func (p *Program) shapeOf(value int, extent catalog.Extent) featurize.Shape {
	shape := featurize.Shape{Length: int(extent.Length), Width: int(extent.Width), Rate: int(extent.Rate), FrameRate: p.Values[value].FrameRate}
	if isAudio := extent.Encoding == 0 && p.Values[value].Kind == featurize.Audio; isAudio && extent.Width > 0 {
		var room [8]int
		channels := len(AppendChannels(room[:0], extent, p.Job.Channel))
		shape.Width = min(channels, 1)
		if p.Job.Channel.Apart && extent.Channel == 0 {
			shape.Width = channels
		}
		// An average of channels does not hold 16-bit values.
		shape.PCM16 = channels == shape.Width && channels > 0 && extent.PCM16 == 1
	}
	return shape
}

// AppendChannels appends the channels to average: those that the extent names or, if it names none, those of defaultChannel.
func AppendChannels(picked []int, extent catalog.Extent, defaultChannel job.Channel) []int {
	switch extent.Channel {
	case 0:
		return defaultChannel.AppendFor(picked, int(extent.Width))
	case catalog.AllChannels:
		return job.Channel{Mix: true}.AppendFor(picked, int(extent.Width))
	default:
		return append(picked, int(extent.Channel)-1)
	}
}

// Address points the stages' draws at one utterance. Evaluation draws alike in every epoch.
func (p *Program) Address(r *featurize.Row, key string, epoch, occurrence, piece int) {
	r.Key, r.Seed, r.Epoch, r.Occurrence, r.Piece = key, uint64(p.Job.Seed), epoch, occurrence, piece
	if !p.Job.Training() {
		r.Epoch = 0
	}
}
