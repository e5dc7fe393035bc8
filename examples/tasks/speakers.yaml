# speakers.yaml
data: {path: data/utterances.jsonl, keep: [speaker]}
stages:
  - resample: {rate: 16000}
  - speed: {factors: [1.0, 0.9, 1.1], filter: sox, index: speed}
  - chunk: {seconds: 2.015, pad: wrap}
  - one_of:
      probability: 0.6
      stages: [{reverb: {data: data/rooms}}, {noise: {data: data/noises, snr: [0, 15]}}]
  - fbank: {bins: 80, dither: 1, window: hamming, subtract_mean: true}
  - tokenize: {from: speaker, units: whole, table: auto}
batch: {size: 8, per_group: {column: speaker, rows: 2}}
collate: [{name: features}, {name: speaker, from: tokens, take: first}, {name: speed}]
