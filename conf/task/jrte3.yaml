# Sentiment of hotel reviews.
kind: classification
labels: [negative, neutral, positive]
aliases: {"-1": negative, "0": neutral, "1": positive}
columns: {names: [id, label, text, votes, split], id: id, split: split}
source:
  folder: jrte
  url: https://raw.githubusercontent.com/megagonlabs/jrte-corpus/fa164496fccfa393cd400cd86b96efeea62d69d2/data
  licence: CC BY-NC-SA 4.0
  credit: the Japanese Realistic Textual Entailment Corpus, by Megagon Labs
  files:
    train: &all {path: pn.tsv, sha256: 7c3ab858d2b4e72563718d80bebc5fd75daf59c91993e712be45f2014c664c1f}
    dev: *all
    test: *all
