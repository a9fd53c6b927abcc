# Similarity of image captions, from 0 to 5.
kind: regression
columns: {id: sentence_pair_id, text: sentence1, text_pair: sentence2, label: label}
source:
  folder: jglue
  url: https://raw.githubusercontent.com/yahoojapan/JGLUE/6f071c09316baae89c3d083a90985b4b1cb9968c/datasets
  licence: CC BY-SA 4.0
  credit: JGLUE, by Yahoo Japan and Kawahara Lab at Waseda University
  files:
    train: {path: jsts-v1.3/train-v1.3.json, sha256: db6bd653270ac9786759920413a48973164d322998f34dd4ae32202af5e66969}
    dev: {path: jsts-v1.3/valid-v1.3.json, sha256: 7c0bdcb381179f01096c635d058853d96da1e1248d23fe3f5c2beed5dc2d9b1a}
    test: {path: jsts-v1.3/test-v1.3.json, sha256: b31ff21e07f47d580b7eb90802da45bf6a60e34fec886e28df7a21faf4469089}
