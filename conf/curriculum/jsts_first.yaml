stages: [jsts, target]
