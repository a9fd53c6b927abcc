# ModernBERT-Ja, 130M.
name: sbintuitions/modernbert-ja-130m
