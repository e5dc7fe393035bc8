// Package featurize turns decoded examples into the tensors of a batch.
//
// A [Pipeline] runs stages over a row's named values, and a [Collator] writes rows into fields.
// Neither touches a file or a socket. Make them with [New] and [Pipeline.Collator], and call
// [Collator.CheckStages]. Then, for each batch:
//
//  1. Set the shapes of each row's inputs, and call [Pipeline.Predict].
//  2. Give the predicted [Row.Outlines] to [Collator.Layout], and give its tensors their memory.
//  3. For each row, set the inputs' shapes again, and their data. Call [Pipeline.Apply] and [Collator.Write].
//
// Every stage predicts its output's shape from shapes alone, so a plan needs only the first step,
// and never reads audio. Every draw is addressed by seed, epoch, utterance, occurrence and stage,
// so a row comes out the same wherever and whenever it is made.
//
// # The timeline
//
// Audio, arrays with a rate, segments and what stages make from them lie on one timeline. A stage
// that cuts or changes speed binds all of it as a [Timeline], and moves it with one map, so the
// parts of a row cannot drift apart. Of a value that is cut, the caller need load only [Row.Needs].
//
// # Packs
//
// Under a [Packing], the tokens and labels of several rows lie end to end. A [Tensor] says which of its numbers
// each row fills, so rows are written alike whether they are padded or packed.
//
// # Stages
//
// Stages have the names and options of a job file, which docs/reference.md lists. Each is a [Stage],
// and a program adds its own with [Register].
package featurize
