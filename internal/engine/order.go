package engine

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/catalog"
)

const orderVersion = 1

// Order is all that a worker needs, beside the job, to make one batch.
type Order struct {
	Epoch, Step, Rank int
	// Filler marks a batch that only keeps its rank in step.
	Filler bool
	// Columns are the catalog's. Rows have cells for those that the job reads.
	Columns []catalog.Column
	Rows    []OrderRow
}

// OrderRow is one utterance of an order.
type OrderRow struct {
	Key        string
	Occurrence int
	Cells      []OrderCell
}

// OrderCell is a text or a source.
type OrderCell struct {
	Text   string
	Source catalog.Source
}

// Keys returns the utterances' keys, in the planned order.
func (o Order) Keys() []string {
	keys := make([]string, len(o.Rows))
	for i, row := range o.Rows {
		keys[i] = row.Key
	}
	return keys
}

func (o Order) header() batch.Batch {
	return batch.Batch{Epoch: o.Epoch, Step: o.Step, Rank: o.Rank}
}

// EncodeOrders returns orders as they travel to a worker.
func EncodeOrders(orders []Order) []byte {
	encoded := bytes.NewBuffer([]byte{orderVersion})
	if err := gob.NewEncoder(encoded).Encode(orders); err != nil {
		panic(err) // Orders hold only strings and numbers.
	}
	return encoded.Bytes()
}

// DecodeOrders reads what [EncodeOrders] made.
func DecodeOrders(encoded []byte) ([]Order, error) {
	if len(encoded) == 0 || encoded[0] != orderVersion {
		return nil, errors.New("the work orders are of another version: run one release on coordinators and workers")
	}
	var orders []Order
	if err := gob.NewDecoder(bytes.NewReader(encoded[1:])).Decode(&orders); err != nil {
		return nil, fmt.Errorf("the work orders arrived damaged: %w", err)
	}
	return orders, nil
}
