# Natural language inference on image captions.
kind: classification
labels: [entailment, contradiction, neutral]
columns: {id: sentence_pair_id, text: sentence1, text_pair: sentence2, label: label}
source:
  folder: jglue
  url: https://raw.githubusercontent.com/yahoojapan/JGLUE/6f071c09316baae89c3d083a90985b4b1cb9968c/datasets
  licence: CC BY-SA 4.0
  credit: JGLUE, by Yahoo Japan and Kawahara Lab at Waseda University
  files:
    train: {path: jnli-v1.3/train-v1.3.json, sha256: c506354d1310807f7300cfa8ad49482c6359a84fe85eea8d5e667d90d338d1c4}
    dev: {path: jnli-v1.3/valid-v1.3.json, sha256: ca0353efc7c2eebfb6de4e13f16295053c8b1ee65e7b0849190c90426fbc495f}
    test: {path: jnli-v1.3/test-v1.3.json, sha256: f40849584d4291ec172dcd869646800cc8c82457cde2260a0f45934eda307792}
