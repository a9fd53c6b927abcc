# Which of nine news sites an article's body is from. It has no official split, so jnlu makes one.
kind: classification
labels:
  - dokujo-tsushin
  - it-life-hack
  - kaden-channel
  - livedoor-homme
  - movie-enter
  - peachy
  - smax
  - sports-watch
  - topic-news
columns: {id: id}
held_out: {dev: 0.1, test: 0.1}
max_length: 512
source:
  folder: livedoor
  url: https://www.rondhuit.com/download
  licence: CC BY-ND 2.1 JP
  credit: the livedoor news corpus, collected by RONDHUIT
  files:
    archive: {path: ldcc-20140209.tar.gz, sha256: b17606ed8c670013a3809100a9e6104701baab62cc019abc262111bd2acf1063}
