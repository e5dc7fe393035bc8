package job

import "cmp"

// Mends is what to advise for the faults that show only in the data, where a job was not written with native keys.
// A field that is empty leaves the native advice. They decide no batch, and are not part of the digest.
type Mends struct {
	// LongRow is for an utterance that fits in no batch, and LargeBatch for a batch that is too large to send.
	LongRow    string `json:"long_row,omitempty"`
	LargeBatch string `json:"large_batch,omitempty"`
	// MixedRates is for audio whose sample rates differ.
	MixedRates string `json:"mixed_rates,omitempty"`
}

// Mends returns those that the job was given.
func (j *Job) Mends() Mends { return j.mends }

// SetMends replaces those that are not empty in m.
func (j *Job) SetMends(m Mends) {
	j.mends = Mends{cmp.Or(m.LongRow, j.mends.LongRow), cmp.Or(m.LargeBatch, j.mends.LargeBatch), cmp.Or(m.MixedRates, j.mends.MixedRates)}
}
