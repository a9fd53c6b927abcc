# Kanji conversion errors from Wikipedia's edit history, version 2. No checksum of its archive is confirmed.
kind: correction
columns: {text: pre_text, label: post_text}
max_length: 256
source:
  folder: jwtd
  url: https://nlp.ist.i.kyoto-u.ac.jp/nl-resource/JWTD
  licence: CC BY-SA 3.0
  credit: the Japanese Wikipedia Typo Dataset, by Kurohashi Lab at Kyoto University
  files:
    archive: {path: jwtd_v2.0.tar.gz}
  members: {train: train.jsonl, test: test.jsonl}
