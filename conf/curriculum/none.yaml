stages: [target]
