# Your own data: task=custom task.files.train=レビュー.csv task.columns.text=本文 task.columns.label=評価
kind: auto
