# In proportion to size, but no task counts for more rows than the cap.
name: capped
cap: 10000
