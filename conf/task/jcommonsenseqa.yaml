# Commonsense questions with five choices.
kind: multiple_choice
columns: {id: q_id, text: question, choices: [choice0, choice1, choice2, choice3, choice4], label: label}
max_length: 64
source:
  folder: jglue
  url: https://raw.githubusercontent.com/yahoojapan/JGLUE/6f071c09316baae89c3d083a90985b4b1cb9968c/datasets
  licence: CC BY-SA 4.0
  credit: JGLUE, by Yahoo Japan and Kawahara Lab at Waseda University
  files:
    train: {path: jcommonsenseqa-v1.3/train-v1.3.json, sha256: 9b55fae5ecb3aedd6f8ce5bc09196c3b629864668ec6c18eee4d65c0aa48229e}
    dev: {path: jcommonsenseqa-v1.3/valid-v1.3.json, sha256: 0d8d76f3bfa0d174866939882faccdd01fbc2bcd5a76c43748ba0c40a7b3b8d4}
    test: {path: jcommonsenseqa-v1.3/test-v1.3.json, sha256: ba91ef3907c91436a5e44fa9fccbbfa3df507577e2c681f4d7e39bd987f0186d}
