# Waseda RoBERTa large, for 512 tokens. Needs Juman++ and: pip install rhoknp
name: nlp-waseda/roberta-large-japanese-seq512
segmenter: jumanpp
