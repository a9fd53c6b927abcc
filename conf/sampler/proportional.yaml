# Each task's rows once an epoch.
name: proportional
