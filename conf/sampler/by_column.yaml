# Rows with a low number in task.columns.difficulty first.
order:
  by: column
