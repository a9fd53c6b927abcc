# First the rows that models trained on other shards find easy.
order:
  by: cross_review
