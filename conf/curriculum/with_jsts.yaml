stages: [jsts+target]
