# vocoder.yaml
data: data/speech
stages:
  - resample: {rate: 22050}
  - peak_normalize: {peak: 0.95}
  - chunk: {samples: 8192, pad: zeros, whole_in_eval: true}
  - mel: {preset: hifigan}
  - mel: {preset: hifigan, high_freq: 0, to: full_band}
batch: {size: 16}
collate:
  - {name: mel, from: features, time_last: true}
  - {name: mel_for_loss, from: full_band, time_last: true}
  - {name: audio}
