# Each task's gradient loses the part that points against another task's.
name: pcgrad
