sample: true
top_k: 40
