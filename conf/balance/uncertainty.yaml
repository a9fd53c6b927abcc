# A learned weight for each task, which falls as the task's loss rises.
name: uncertainty
