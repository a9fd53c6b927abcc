stages: [marc_ja, target]
