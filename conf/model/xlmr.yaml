# XLM-RoBERTa base.
name: FacebookAI/xlm-roberta-base
