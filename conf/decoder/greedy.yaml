# The likeliest token each time.
num_beams: 1
