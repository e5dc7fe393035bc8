package catalog

import (
	"encoding/json"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/storage"
)

// Witness is a file as it was when indexed. Info is zero if it could not be read.
type Witness struct {
	Path string
	Info storage.Info
}

type storedWitness struct {
	Path string `json:"path,omitempty"`
	// Bytes holds a path that is not UTF-8, which a JSON string would change.
	Bytes []byte       `json:"bytes,omitempty"`
	Info  storage.Info `json:"info"`
}

// MarshalJSON keeps every byte of the path.
func (w Witness) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(w.Path) {
		return json.Marshal(storedWitness{Path: w.Path, Info: w.Info})
	}
	return json.Marshal(storedWitness{Bytes: []byte(w.Path), Info: w.Info})
}

// UnmarshalJSON undoes MarshalJSON.
func (w *Witness) UnmarshalJSON(data []byte) error {
	var stored storedWitness
	err := json.Unmarshal(data, &stored)
	*w = Witness{Path: stored.Path + string(stored.Bytes), Info: stored.Info}
	return err
}
