# Sentiment of hotel reviews, without the neutral ones.
defaults: [jrte3, _self_]
labels: [negative, positive]
skip_labels: [neutral]
