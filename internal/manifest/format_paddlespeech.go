package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

const paddleExample = `{"utt": "a", "input": [{"name": "input1", "shape": [4.2, 80], "feat": "a.wav", "filetype": "sound"}], ` +
	`"output": [{"name": "target1", "shape": [3, 4233], "tokenid": "7 9 2"}]}`

var paddleSpeechSupport = formatSupport{
	newReader:  func(options any) reader { return &paddleSpeech{PaddleSpeech: options.(*format.PaddleSpeech)} },
	recognises: func(head fileHead) bool { return head.hasKey("utt") && head.hasKey("input") },
}

// paddleSpeech reads [format.PaddleSpeech].
type paddleSpeech struct {
	*format.PaddleSpeech
}

type paddleLine struct {
	Utt      *numberOrText `json:"utt"`
	Inputs   []paddleEntry `json:"input"`
	Outputs  []paddleEntry `json:"output"`
	Category *numberOrText `json:"category"`
	Speaker  *numberOrText `json:"utt2spk"`
}

// A paddleEntry is one input or output.
type paddleEntry struct {
	Name     string         `json:"name"`
	Shape    []numberOrText `json:"shape"`
	Feat     string         `json:"feat"`
	Filetype string         `json:"filetype"`
	TokenIDs *numberOrText  `json:"tokenid"`
	Text     *numberOrText  `json:"text"`
}

func (e *paddleEntry) preprocessed() bool { return strings.HasPrefix(e.Name, "input") }

// A paddleScan is what the tasks of one manifest share.
type paddleScan struct {
	*paddleSpeech
	// first is the manifest's first line, whose inputs all others must resemble.
	first paddleLine
}

func (r *paddleSpeech) read(s *scan) error {
	s.uniqueKeys = true
	p := &paddleScan{paddleSpeech: r}
	first, err := s.firstLines(s.path)
	if err != nil {
		return err
	}
	p.first, _ = r.parse(first[0].text) // A fault is reported below, with its line's number.
	return s.parseLines(s.path, func(t *task, number int, text string) error {
		line, err := r.parse(text)
		if err == nil {
			t.emit(number, string(*line.Utt), func(row *catalog.Row) error {
				if s.kept != nil {
					t.offer.fields = recordOf(text)
				}
				return p.fill(t, &line, row)
			})
		}
		return err
	})
}

func (r *paddleSpeech) parse(text string) (line paddleLine, err error) {
	if err := decodeJSON(text, &line); err != nil {
		return line, fmt.Errorf("%w: each line must be one JSON object, such as %s", err, paddleExample)
	}
	const tooMany = "the line has %d further %s, over the limit of %d: remove some"
	switch {
	case line.Utt == nil || len(line.Inputs) == 0 || len(line.Outputs) == 0:
		return line, errors.New(`the line needs "utt", an "input" and an "output", such as ` + paddleExample)
	case r.FurtherInputs > 0 && len(line.Inputs)-1 > r.FurtherInputs:
		return line, fmt.Errorf(tooMany, len(line.Inputs)-1, "inputs", r.FurtherInputs)
	case r.FurtherOutputs > 0 && len(line.Outputs)-1 > r.FurtherOutputs:
		return line, fmt.Errorf(tooMany, len(line.Outputs)-1, "outputs", r.FurtherOutputs)
	case r.FurtherInputs <= 0:
		line.Inputs = line.Inputs[:1]
	}
	return line, nil
}

func (p *paddleScan) fill(t *task, line *paddleLine, row *catalog.Row) error {
	if err := cmp.Or(setShape(row, "input", line.Inputs[0].Shape), setShape(row, "output", line.Outputs[0].Shape)); err != nil {
		return err
	}
	category := numberOrText("default")
	row.SetText("category", string(*cmp.Or(line.Category, &category)))
	if line.Speaker != nil {
		row.SetText(speakerColumn, string(*line.Speaker))
	}
	if text := line.Outputs[0].Text; text != nil {
		row.SetText(textColumn, string(*text))
	}
	for i := range line.Inputs {
		if err := p.setInput(t, row, i, &line.Inputs[i]); err != nil {
			return err
		}
	}
	shortest := math.MaxInt
	for i := range line.Outputs {
		length, err := p.setOutput(t, row, i, &line.Outputs[i])
		if err != nil {
			return err
		}
		shortest = min(shortest, length)
	}
	row.SetText("shortest_output", strconv.Itoa(shortest))
	return nil
}

// setShape keeps a declared shape, for planning. One of a single number is 1 wide.
func setShape(row *catalog.Row, side string, shape []numberOrText) error {
	if len(shape) == 0 {
		return fmt.Errorf(`its first %s has no "shape": give its length and its width, such as [420, 80]`, side)
	}
	length, width := string(shape[0]), "1"
	if len(shape) > 1 {
		width = string(shape[1])
	}
	_, lengthErr := parseNumber("the first "+side+"'s shape[0]", length)
	_, widthErr := parseNumber("the first "+side+"'s shape[1]", width)
	row.SetText(side+"_length", length)
	row.SetText(side+"_width", width)
	return cmp.Or(lengthErr, widthErr)
}

func (p *paddleScan) setInput(t *task, row *catalog.Row, i int, input *paddleEntry) error {
	if i < len(p.first.Inputs) && input.preprocessed() != p.first.Inputs[i].preprocessed() {
		return fmt.Errorf(`its input %q is named %q in the first line, and only names that start with "input" are preprocessed: name them alike`,
			input.Name, p.first.Inputs[i].Name)
	}
	source, err := p.locate(t, input)
	switch {
	case err != nil:
		return err
	case source.Length == 0 || source.Width == 0:
		return probe.Unreadable(source.Path, fmt.Errorf("the input %s is empty", input.Feat))
	case source.Encoding == 0:
		row.SetSource(paddleColumn(cmp.Or(p.InputColumn, audioColumn), i), catalog.Audio, source)
	default:
		row.SetSource(paddleColumn(cmp.Or(p.InputColumn, featuresColumn), i), catalog.Frames, source)
	}
	if input.preprocessed() {
		row.SetText(paddleColumn("preprocess", i), "")
	}
	return nil
}

// setOutput measures an output even if it gets no column, as any empty one removes its row from a batch.
func (p *paddleScan) setOutput(t *task, row *catalog.Row, i int, output *paddleEntry) (length int, err error) {
	wanted := i == 0 || p.FurtherOutputs > 0
	if output.TokenIDs != nil {
		if wanted {
			row.SetText(paddleColumn("token_ids", i), string(*output.TokenIDs))
		}
		for range strings.FieldsSeq(string(*output.TokenIDs)) {
			length++
		}
		return length, nil
	}
	if output.Feat == "" {
		return 0, fmt.Errorf(`its output %q has neither "tokenid" nor "feat"`, output.Name)
	}
	source, err := p.locate(t, output)
	kind := catalog.Frames
	switch {
	case source.Encoding == 0:
		kind = catalog.Audio
	// NumPy makes floats of an empty list.
	case array.Encoding(source.Encoding).Integer(), source.Length == 0 && source.Width == 1:
		kind = catalog.Integers
	}
	if wanted {
		row.SetSource(paddleColumn("tokens", i), kind, source)
	}
	return int(source.Length), err
}

func (p *paddleScan) locate(t *task, e *paddleEntry) (catalog.Source, error) {
	if e.Feat == "" {
		return catalog.Source{}, fmt.Errorf(`its input %q has no "feat"`, e.Name)
	}
	switch e.Filetype {
	case "sound":
		source, err := t.audio(t.scan.resolve(e.Feat))
		if err == nil && source.Width != 1 {
			err = probe.Unreadable(source.Path, fmt.Errorf("it has %d channels, but the filetype sound is mono: convert it", source.Width))
		}
		return source, err
	case "npy":
		return asFeatures(t.scan.arrays.npy(e.Feat))
	case "mat", "":
		return asFeatures(t.scan.arrays.matrix(e.Feat))
	case "hdf5", "npz", "scp":
		return asFeatures(t.scan.arrays.member(e.Filetype, e.Feat))
	default:
		return catalog.Source{}, strict.Unknown("filetype", e.Filetype, []string{"sound", "npy", "mat", "hdf5", "npz", "scp"})
	}
}

func paddleColumn(name string, position int) string {
	if position == 0 {
		return name
	}
	return name + "_" + strconv.Itoa(position)
}
