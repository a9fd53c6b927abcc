# Tohoku BERT base with whole-word masking. Needs: pip install ipadic
name: tohoku-nlp/bert-base-japanese-whole-word-masking
dictionary: ipadic
