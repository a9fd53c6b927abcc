# Rows of common words first.
order:
  by: rarity
