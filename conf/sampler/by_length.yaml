# Short rows first.
order:
  by: length
