stages: [jnli, target]
