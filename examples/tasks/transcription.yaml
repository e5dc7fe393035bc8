# transcription.yaml
mode: test
max_errors: 100
data: data/long
stages:
  - resample: {rate: 16000}
  - windows: {seconds: 30, hop: 25, start: start}
  - whisper: {bins: 80, pad_to_seconds: 30}
batch: {size: 4}
