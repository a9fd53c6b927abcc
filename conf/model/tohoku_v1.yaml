# The first Tohoku BERT base. Needs: pip install ipadic
name: tohoku-nlp/bert-base-japanese
dictionary: ipadic
