# For trying generation on a laptop. Its Japanese is weak, and takes two or three tokens a character.
name: HuggingFaceTB/SmolLM2-135M-Instruct
