# JCoLA with its out-of-domain dev file.
defaults: [jcola, _self_]
source:
  files:
    dev: {path: out_of_domain_valid-v1.0.json, sha256: 029d60eb01a96ef333ffb247468bc3123f7a31a2668fa83757dd57af3ad50237}
