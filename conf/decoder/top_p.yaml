sample: true
top_p: 0.9
