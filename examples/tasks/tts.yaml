# tts.yaml
data:
  path: data/emilia/*.tar
  keep: {speaker: text, dnsmos: number}
filter: {max_seconds: 30, where: {dnsmos: {min: 3.0}, language: [en, zh]}}
stages:
  - resample: {rate: 24000}
  - partner: {to: prompt, same: speaker, with: [text]}
  - mel: {preset: vocos}
  - mel: {preset: vocos, from: prompt, to: prompt_mel}
  - tokenize: {table: data/vocab.txt}
  - tokenize: {table: data/vocab.txt, from: prompt_text, to: prompt_tokens}
batch: {max_frames: 2000}
fields: [features, feature_lengths, tokens, token_lengths,
         prompt_mel, prompt_mel_lengths, prompt_tokens, prompt_tokens_lengths, prompt_keys]
