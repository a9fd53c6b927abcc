# Tohoku BERT base v2, the model of JGLUE's baselines.
name: tohoku-nlp/bert-base-japanese-v2
dictionary: unidic_lite
