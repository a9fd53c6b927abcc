# Part of each token's probability comes from the nearest hidden states in the training data.
knn_weight: 0.25
