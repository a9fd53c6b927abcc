# Tohoku BERT base v3: MeCab with unidic-lite, then WordPiece.
name: tohoku-nlp/bert-base-japanese-v3
