# A teacher on the labelled rows. Then a student, from the pretrained weights, also on the rows that the teacher labels.
stages:
  # A few epochs of a few rows are too few steps to learn from.
  - {tasks: target, min_steps: 100}
  - {tasks: target, min_steps: 100, student: true}
