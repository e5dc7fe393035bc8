// Package featurize turns decoded utterances into the tensors of a batch.
//
// A [Pipeline] runs stages over a row's named values, and a [Collator] writes rows
// into fields. Neither touches a file or a socket. Every stage predicts its output's
// shape from shapes alone, so a plan can be made without reading audio, and every draw
// is addressed by seed, epoch, utterance, occurrence and stage, so a row comes
// out the same wherever and whenever it is made.
//
// Stages have the names and options of a job file, which docs/reference.md lists.
package featurize
