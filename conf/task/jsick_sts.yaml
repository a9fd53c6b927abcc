# Relatedness of JSICK's pairs, from 1 to 5.
defaults: [jsick_nli, _self_]
kind: regression
labels: []
columns: {label: relatedness_score_Ja}
