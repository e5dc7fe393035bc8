# classes.yaml
data: {path: data/utterances.jsonl, keep: [emotion, tags]}
stages:
  - resample: {rate: 16000}
  - fbank
  - tokenize: {from: emotion, to: emotion_id, units: whole, table: auto}
  - tokenize: {from: tags, to: tag_ids, separator: ",", table: auto}
batch: {size: 8}
collate:
  - {name: features}
  - {name: feature_lengths, from: features, take: length}
  - {name: emotion, from: emotion_id, take: first}
  - {name: tags, from: tag_ids, take: multi_hot, type: float32}
