# codec.yaml
data: [{path: data/speech, weight: 2}, {path: data/long, weight: 1}]
stages:
  - resample: {rate: 44100}
  - chunk: {seconds: 0.5, pad: zeros, min_lufs: -40, per_seconds: 2}
  - loudness: {lufs: -16}
  - gain: {db: 0, in_eval: true}   # only lowers a peak that is over 1
batch: {size: 8}
