# enhancement.yaml
data:
  path: data/pairs.csv
  columns: {audio: noisy}
  keep: {clean: audio}
stages:
  - resample: {rate: 16000}
  - chunk: {seconds: 1, pad: zeros, whole_in_eval: true}
  - gain: {db: [-10, 5]}
batch: {size: 8}
