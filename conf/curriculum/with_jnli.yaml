stages: [jnli+target]
