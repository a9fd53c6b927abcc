# Waseda RoBERTa base. Needs Juman++ and: pip install rhoknp
name: nlp-waseda/roberta-base-japanese
segmenter: jumanpp
