// Package text turns transcripts into token ids.
//
// An [Encoder] normalises a text, splits it into tokens and numbers them. A
// [Model] does the splitting as SentencePiece or Hugging Face's tokenizers
// would, id for id; a model that needs anything we lack is refused by name.
//
// Parsers take bytes and never open files. What they return is immutable and
// safe for concurrent use. Encoding n bytes takes O(n log n) time at worst.
package text
