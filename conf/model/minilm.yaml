# A multilingual MiniLM at a quarter of a base model's cost: the one to take on a laptop.
name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
