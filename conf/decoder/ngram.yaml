# Part of each token's probability comes from the n-grams of the training targets.
ngram_weight: 0.2
