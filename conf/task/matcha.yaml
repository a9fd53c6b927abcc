# Sentences and experts' simplifications of them. It has no official split, so jnlu makes one.
kind: generation
metric: sari
held_out: {dev: 0.03, test: 0.03}
max_length: 256
generation:
  prompt: "{text}\n簡単に:\n"
  max_new_tokens: 192
source:
  folder: matcha
  url: https://raw.githubusercontent.com/EhimeNLP/matcha/aa39ff6ae98f58c4af6cf2ff3cf73dc8307e7581
  licence: CC BY-NC-SA 4.0
  credit: MATCHA, by Ehime University's NLP group
  files:
    train: {path: matcha.comp, sha256: 5a12c57779241ad0b13d5b79d6f480ae9eb3c2afddbae69f85f7fea058789e19}
    labels: {path: matcha.simp, sha256: d26fc5303c6946b7e65edba134af2848b60658fb5ad9e007299ce083509b410b}
