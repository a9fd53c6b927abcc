# Online if you are logged in, and offline otherwise.
name: wandb
