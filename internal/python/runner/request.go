package runner

import (
	"encoding/json/jsontext"
	"strconv"

	"github.com/speechfeed/speechfeed/internal/python"
)

// A callRequest is a request to call a function, as child.py reads it, while it is written. A stage sends one for every
// row, so it is written without package json's reflection.
type callRequest struct {
	memory *sharedMemory
	line   []byte
	// err is the first failure to find room in the memory.
	err error
}

// begin starts another request, which takes the place of the last one in the memory too.
func (r *callRequest) begin(method string, function *loadedFunction) {
	r.memory.reset()
	r.line, r.err = r.line[:0], nil
	r.open()
	r.text(method)
	r.integer(function.Number)
}

// row copies the arrays among a row's arguments into the memory.
func (r *callRequest) row(row *python.Row) {
	r.open()
	r.text(row.Key)
	r.line = append(strconv.AppendUint(r.line, row.Seed, 10), ',')
	r.line = append(strconv.AppendFloat(r.line, row.Rate, 'f', -1, 64), ',')
	r.open()
	for i := range row.Arguments {
		copy(r.value(&row.Arguments[i]), bytesOf(&row.Arguments[i]))
	}
	r.close()
	r.close()
}

// end adds the results, and returns the line.
func (r *callRequest) end(results []python.Value) ([]byte, error) {
	r.open()
	for i := range results {
		r.value(&results[i])
	}
	r.close()
	r.integer(len(r.memory.mapped))
	r.close()
	r.line[len(r.line)-1] = '\n'
	return r.line, r.err
}

// value returns the room that it has found for the numbers of an array.
func (r *callRequest) value(v *python.Value) (room []byte) {
	r.open()
	r.text(v.Name)
	r.text(string(v.Type))
	if !v.Type.IsArray() {
		r.text(v.Text)
	} else if offset, err := r.memory.reserve(len(bytesOf(v))); err == nil {
		r.integer(offset)
		room = r.memory.mapped[offset:]
	} else if r.err == nil {
		r.err = err
	}
	r.open()
	for _, steps := range v.Shape {
		r.integer(steps)
	}
	r.close()
	r.close()
	return room
}

func (r *callRequest) integer(n int) { r.line = append(strconv.AppendInt(r.line, int64(n), 10), ',') }

func (r *callRequest) text(s string) {
	r.line, _ = jsontext.AppendQuote(r.line, s) // It replaces bytes that are no UTF-8, and the error says only that.
	r.line = append(r.line, ',')
}

func (r *callRequest) open() { r.line = append(r.line, '[') }

// close ends a list. Every item is followed by a comma, which the last must lose.
func (r *callRequest) close() {
	if r.line[len(r.line)-1] == ',' {
		r.line = r.line[:len(r.line)-1]
	}
	r.line = append(r.line, ']', ',')
}
