# hubert.yaml
data:
  path: data/utterances.jsonl
  keep: {km: {type: integers, rate: 50}}
filter: {min_seconds: 1}
stages:
  - chunk: {samples: 250000}
batch: {max_seconds: 20}
collate:
  - {name: source, from: audio, take: cropped}
  - {name: target, from: km, take: cropped}
