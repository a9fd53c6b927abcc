# Beam search in which no three tokens come twice.
num_beams: 4
no_repeat_ngram_size: 3
