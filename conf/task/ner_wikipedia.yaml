# Named entities in Wikipedia sentences. It has no official split, so jnlu makes one.
kind: tagging
labels: [人名, 法人名, 政治的組織名, その他の組織名, 地名, 施設名, 製品名, イベント名]
columns: {id: curid, label: entities}
held_out: {dev: 0.1, test: 0.1}
source:
  folder: ner-wikipedia
  url: https://raw.githubusercontent.com/stockmarkteam/ner-wikipedia-dataset/5e525c2132c0e87cce890b8b92639a0cf357c1f3
  licence: CC BY-SA 3.0
  credit: the Wikipedia named entity data set, by Stockmark
  files:
    train: {path: ner.json, sha256: 5796effb85c473aec5b85784545349ed42e408bb0fecdb78f82bc107d53edbe3}
