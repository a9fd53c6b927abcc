# Jobs side by side on this machine, one for each GPU.
name: local
