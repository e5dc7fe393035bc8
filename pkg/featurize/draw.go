package featurize

import "fmt"

// drew tells [Row.Drew] of a drawn number. Stages call it and its kin from apply.
func (r *Row) drew(what string, number float64) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %.6g", what, number))
	}
}

// drewCount is drew for a position or a count.
func (r *Row) drewCount(what string, count int) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %d", what, count))
	}
}

// drewSpan is drew for the steps from start up to end, which is not among them.
func (r *Row) drewSpan(what string, start, end int) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s [%d, %d)", what, start, end))
	}
}

// drewKey is drew for the key of a stream of more draws than can be listed.
func (r *Row) drewKey(what string, key uint64) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %016x", what, key))
	}
}

// drewName is drew for a choice that has a name, such as a file.
func (r *Row) drewName(what, name string) {
	if r.Drew != nil {
		r.Drew(r.stage, what+" "+name)
	}
}
