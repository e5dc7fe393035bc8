# separation.yaml
data: {path: data/utterances.jsonl, keep: [speaker]}
stages:
  - resample: {rate: 8000}
  - partner: {to: s2, other: speaker}
  - chunk: {seconds: 1, pad: zeros}
  - chunk: {seconds: 1, pad: zeros, value: s2}
  - add: {from: s2, to: mixture, snr: [-5, 5]}
  - peak_normalize: {peak: 0.9, value: [mixture, audio, s2]}
batch: {size: 8}
