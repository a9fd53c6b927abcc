# Multilingual BERT base.
name: google-bert/bert-base-multilingual-cased
