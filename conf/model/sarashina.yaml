# For generation: a small causal model trained mainly on Japanese, under the MIT licence.
name: sbintuitions/sarashina2.2-0.5b-instruct-v0.1
