# Correction from clean text of your own, with made-up conversion errors: tasks.kanji_synthetic.files.train=<file>
kind: synthetic_correction
max_length: 256
