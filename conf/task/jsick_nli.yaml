# Inference on translated SICK pairs. Its trial split is dev.
kind: classification
labels: [entailment, contradiction, neutral]
aliases: {trial: dev}
columns: {id: pair_ID, text: sentence_A_Ja, text_pair: sentence_B_Ja, label: entailment_label_Ja, split: data}
source:
  folder: jsick
  url: https://raw.githubusercontent.com/verypluming/JSICK/b3034994192fae2f41b5937bcf69544e4282fc39/jsick
  licence: CC BY 4.0 by its README, CC BY-SA 4.0 by its licence file
  credit: JSICK, by Yanaka and Mineshima
  files:
    train: &all {path: jsick.tsv, sha256: 5e2ec0dbbb1030eb45bddc817dcda8d53da04ddae817456f89c772905c4f6c8a}
    dev: *all
    test: *all
