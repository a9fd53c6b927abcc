num_beams: 4
