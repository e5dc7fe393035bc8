package dataset

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
)

// digestOf covers the job and its data, but no path, so that the data may move, and no key that a resumed run may change.
// Where such a key changes the plans all the same, [selectionDigestOf] shows it.
//
// Checkpoints hold it. A job whose rows and plan stay the same must keep its digest in every release, so nothing
// here may be reordered, and a new ingredient must be empty for the jobs that it does not change.
func digestOf(m *measurer, drawn corpora, first *measurement) (string, error) {
	s := m.selected
	jobDigest, err := s.Job.Digest()
	ingredients := []byte(jobDigest + s.catalog.Digest + m.mix.digest())
	for _, c := range drawn {
		ingredients = append(ingredients, c.catalog.Digest...)
	}
	// An optional column, such as a speaker, counts only in the jobs that read it.
	for _, column := range s.roles.readColumns() {
		ingredients = append(ingredients, s.catalog.OptionalDigest(column)...)
	}
	for _, c := range s.where.conditions {
		ingredients = append(ingredients, s.catalog.OptionalDigest(c.column)...)
	}
	// The catalog has the kept columns' types and contents, but not their place in time.
	for _, kept := range s.Job.KeptColumns() {
		if kept.OnTimeline() || kept.Rate > 0 {
			ingredients = fmt.Appendf(ingredients, "%q at %g, %t", kept.Name, kept.Rate, kept.OnTimeline())
		}
	}
	// In these two cases, released checkpoints hold the job's digest for other rows than it now gives.
	if s.averagesByDefault() {
		ingredients = append(ingredients, "averaged channels"...)
	}
	if s.revised {
		ingredients = append(ingredients, "revised tokens"...)
	}
	// Under a window, the same utterances in other shards give another plan. Without one there are no shards.
	for item, shard := range first.items.Shards {
		if item == 0 || shard != first.items.Shards[item-1] {
			ingredients = binary.AppendUvarint(binary.AppendUvarint(ingredients, uint64(item)), uint64(shard))
		}
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(ingredients)), err
}

// selectionDigestOf covers which rows the epochs take. Two jobs with one digest can differ in that: fields
// decides which columns are read, and so leaves out the rows that lack one, and picks the array that a mix weighs.
//
// It hashes the outcome and not the keys, so it holds for any key outside the digest, and stays
// the same under a change that moves no row. Checkpoints hold it, so it must not change between releases either.
func selectionDigestOf(m *measurer) string {
	sum := sha256.New()
	var room [2 * binary.MaxVarintLen64]byte
	write := func(a, b int) { sum.Write(binary.AppendUvarint(binary.AppendUvarint(room[:0], uint64(a)), uint64(b))) }
	// Rows mostly follow each other, so only the gaps between them are written.
	var next catalog.RowID
	for _, row := range m.selected.rows {
		if row != next {
			write(int(next), int(row))
		}
		next = row + 1
	}
	write(int(next), len(m.selected.rows))
	if m.mix != nil {
		for _, source := range m.mix.sources {
			write(source.rows, source.taken)
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}
