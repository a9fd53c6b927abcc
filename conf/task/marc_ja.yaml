# Sentiment of product reviews. Its source was withdrawn, so it needs your own copy.
kind: classification
labels: [positive, negative]
columns: {id: review_id, text: sentence, label: label}
max_length: 512
files: {test: null}
source:
  folder: marc_ja
  licence: the terms of the Multilingual Amazon Reviews Corpus
  credit: JGLUE, from Amazon's reviews
  files:
    train: {path: train-v1.0.json}
    dev: {path: valid-v1.0.json}
    test: {path: test-v1.0.json}
