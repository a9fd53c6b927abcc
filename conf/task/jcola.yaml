# Is the sentence acceptable? Dev is the in-domain one. The test labels aren't public.
kind: classification
metric: mcc
labels: [unacceptable, acceptable]
aliases: {"0": unacceptable, "1": acceptable}
columns: {id: uid, text: sentence, label: label}
source:
  folder: jcola-v1.0
  url: https://raw.githubusercontent.com/osekilab/JCoLA/736d9eef3af04bb17e4cf59adf01325973234ff9/data/jcola-v1.0
  licence: CC BY-SA 4.0
  credit: JCoLA, by Oseki Lab at the University of Tokyo
  files:
    train: {path: in_domain_train-v1.0.json, sha256: c665f8a8b371b34c3c8947cde3670637cf0403ac7529ba8bb62370d07f008396}
    dev: {path: in_domain_valid-v1.0.json, sha256: 677fb021886b6829d6a84e8ca9f62808f6bd479fa829439f49eac4f94f23658c}
