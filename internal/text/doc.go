// Package text turns transcripts into token ids.
//
// An [Encoder] normalises a text, splits it into tokens and numbers them. A
// [Model] does the splitting as SentencePiece or Hugging Face's tokenizers
// would, id for id; a model that needs anything we lack is refused by name.
//
// Read a tokenizer with [ParseModel], or a table of symbols with [ReadTable],
// [ReadVocabulary] or [NewTable]. Pass either or both to [NewEncoder] in its
// [Options], and call [Encoder.Encode] for each text. [Model.Locate] encodes a
// rendered chat, and tells where each token lies in it.
//
// Parsers take bytes and never open files. Only [Model.Guard] changes what they
// return, and all else is safe for concurrent use. Encoding n bytes takes O(n log n) time at worst.
package text
