package featurize

// Kind is the type of a row's value.
type Kind uint8

// The kinds of value.
const (
	// Audio is samples, whose full scale is 1.
	Audio Kind = iota
	// Frames is a matrix of floats, time first.
	Frames
	// Integers is a matrix of ids or codes, time first.
	Integers
	// Text is a string.
	Text
	// Number and Integer are one number a row, which [Shape.Text] spells.
	Number
	Integer
	// Segments are stretches of time, such as speakers' turns.
	Segments
)

// String returns the kind's name in lower case.
func (k Kind) String() string {
	return [...]string{"audio", "frames", "integers", "text", "a number", "an integer", "segments"}[k]
}

// Spelled reports whether all of such a value is the text in [Shape.Text].
func (k Kind) Spelled() bool { return k == Text || k == Number || k == Integer }

// HasSteps reports whether such a value is a run of samples, frames or ids.
func (k Kind) HasSteps() bool { return k == Audio || k == Frames || k == Integers }

// A Column describes one value of every row.
type Column struct {
	Name string
	Kind Kind
	// List says that a row has any number of such values, in [Value.Items].
	List bool
	// Channels says that audio keeps its channels apart, however many a row has.
	Channels bool
	// Axes is 1 or 2 for an array that is stored with so many. It is 0 for other values.
	Axes int
	// FrameRate is the steps a second of an input that is an array, or 0 if it has no place in time.
	FrameRate float64
	// Apart keeps an input off the timeline.
	Apart bool
}

// hasOneAxis reports whether a value that is 1 wide is shown as [T], and not as [T, 1].
func (c *Column) hasOneAxis() bool { return c.Axes == 1 || c.Axes == 0 && c.Kind != Frames }

// A slotInfo is what a pipeline knows of a value once it has bound the stages so far.
type slotInfo struct {
	Column
	// used says that some stage needs the value.
	used bool
	// fromText says that the value depends on the row's texts alone, and so is the same in every epoch.
	fromText bool
	// summary says that a later step's Predict reads its numbers. See [Pipeline.Summarizes].
	summary bool
	// supplied says that the caller fills the value: it is an input, or belongs to a partner row.
	supplied bool
	// offered says that batches deliver the value unless the job lists their fields.
	offered bool

	// aligned says that the value lies on the timeline, and framedByStage that a stage has made its frames.
	aligned, framedByStage bool
	// shiftedBy is the last stage that moved the value, or what it was made from, but not the rest
	// of the timeline. Values are in step with each other if they have the same one, or none.
	shiftedBy *step
	// resampledBy is the last stage that gave audio one rate in every row, or nil.
	resampledBy *resample
	// vocabulary counts the different ids that the value can hold. It is 0 if that is unknown.
	vocabulary int
	// counted is what [Pipeline.Counted] returns, or nil if that is the value itself.
	counted *Slot
}

func inputInfo(c Column) slotInfo {
	inTime := c.Kind == Audio || c.Kind == Segments || c.FrameRate > 0
	return slotInfo{Column: c, supplied: true, fromText: c.Kind.Spelled(), aligned: inTime && !c.Apart && !c.List}
}
