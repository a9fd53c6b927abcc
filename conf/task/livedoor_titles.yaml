# An article's headline, from its body.
kind: generation
columns: {id: id, label: title}
held_out: {dev: 0.05, test: 0.05}
max_length: 384
generation:
  prompt: "{text}\n見出し:\n"
  max_new_tokens: 96
source:
  folder: livedoor
  url: https://www.rondhuit.com/download
  licence: CC BY-ND 2.1 JP
  credit: the livedoor news corpus, collected by RONDHUIT
  files:
    archive: {path: ldcc-20140209.tar.gz, sha256: b17606ed8c670013a3809100a9e6104701baab62cc019abc262111bd2acf1063}
