# diarization.yaml
data:
  path: data/meetings.jsonl
  keep: {turns: {type: segments, from: rttm}}
stages:
  - resample: {rate: 16000}
  - chunk: {seconds: 4, per_seconds: 2}
  - fbank: {preset: lhotse}
  - activity: {from: turns, to: speakers, rate: 100, max_speakers: 3}
batch: {size: 8}
