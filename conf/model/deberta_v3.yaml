# Kyoto University's DeBERTa-v3 base. Unlike its v2, it reads raw text.
name: ku-nlp/deberta-v3-base-japanese
