# Towards the words of an attribute. Give your own as decoder.pplm_words; these make a text polite.
pplm_weight: 0.008
pplm_words: [です, ます]
