# Run make_corpus.py first. Paths, those in the list too, start at this file's folder.
data: corpus/data.list
stages:
  - resample: {rate: 16000}
  - speed: {factors: [0.9, 1.0, 1.1]}
  - fbank: {bins: 80}
text: {table: [<blank>, a, e, i, o, u]}
batch: {max_seconds: 6}
