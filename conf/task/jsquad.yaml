# Questions on Wikipedia passages. The training file is pinned by its commit alone.
kind: span_extraction
columns: {text: question, text_pair: context, label: answers}
max_length: 384
source:
  folder: jglue
  url: https://raw.githubusercontent.com/yahoojapan/JGLUE/6f071c09316baae89c3d083a90985b4b1cb9968c/datasets
  licence: CC BY-SA 4.0
  credit: JGLUE, by Yahoo Japan and Kawahara Lab at Waseda University
  files:
    train: {path: jsquad-v1.3/train-v1.3.json}
    dev: {path: jsquad-v1.3/valid-v1.3.json, sha256: fb0a57a35281ff03bbe7f0e878cff5b577985fbe6fcb242e7e8ddb63d1c0ab11}
    test: {path: jsquad-v1.3/test-v1.3.json, sha256: 0078f3f2e1604a201700c24139e198344fa689e02282fc00adaa31687cce2aff}
