// Package plan decides which utterances share a batch and which rank gets it.
//
// [Pack] orders one epoch's items, cuts them into batches and arranges those,
// whatever the number of ranks. [Deal] hands the batches to the ranks, from the
// start of the epoch or from a [Checkpoint].
//
// A batch is a list of padded rows, unless [PackOptions.PerClass] gathers them
// by speaker or [Packs] lay several in one row. [Batch.Bundles] then tells which
// belong together.
//
// It sees lengths, never audio, and equal inputs give equal plans on every
// machine. All ranks get the same number of steps: a rank that ran out early
// would leave the others waiting in a collective. A [Packing] and a [Schedule]
// never change, so goroutines may share them; callers must not write to the
// slices that they return.
//
// Checkpoints point into plans. A change that moves an utterance to another
// batch must raise [Version].
package plan

// Version identifies the way in which items become batches and steps.
const Version = 1
