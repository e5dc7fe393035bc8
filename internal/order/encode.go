package order

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"reflect"
)

// encodingVersion is the first byte of encoded orders.
const encodingVersion = 3

// encodedOrder is an order as it travels. Most have the columns and the index of the one before, and then leave them out.
type encodedOrder struct {
	Order
	Repeats bool
}

// An Encoder writes orders as they travel to a worker, each in a time that does not depend on the others.
type Encoder struct {
	encoded *bytes.Buffer
	encoder *gob.Encoder
	last    Order
}

// NewEncoder returns one that holds no order yet.
func NewEncoder() *Encoder {
	encoded := bytes.NewBuffer([]byte{encodingVersion})
	return &Encoder{encoded: encoded, encoder: gob.NewEncoder(encoded)}
}

// Add appends an order.
func (e *Encoder) Add(o Order) {
	next := encodedOrder{o, reflect.DeepEqual(o.Columns, e.last.Columns) && reflect.DeepEqual(o.Index, e.last.Index)}
	if next.Repeats {
		next.Columns, next.Index = nil, Index{}
	}
	if err := e.encoder.Encode(&next); err != nil {
		panic(err) // Orders hold only strings and numbers.
	}
	e.last = o
}

// Bytes returns the orders so far.
func (e *Encoder) Bytes() []byte { return e.encoded.Bytes() }

// Encode returns what an [Encoder] makes of the orders.
func Encode(orders []Order) []byte {
	e := NewEncoder()
	for _, o := range orders {
		e.Add(o)
	}
	return e.Bytes()
}

// Decode reads what an [Encoder] made.
func Decode(encoded []byte) (orders []Order, err error) {
	if len(encoded) == 0 || encoded[0] != encodingVersion {
		return nil, errors.New("the work orders are of another version: run one release on coordinators and workers")
	}
	var last Order
	for decoder := gob.NewDecoder(bytes.NewReader(encoded[1:])); ; {
		var next encodedOrder
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return orders, nil
		case err != nil:
			return nil, fmt.Errorf("the work orders arrived damaged: %w", err)
		case next.Repeats:
			next.Columns, next.Index = last.Columns, last.Index
		}
		last, orders = next.Order, append(orders, next.Order)
	}
}
