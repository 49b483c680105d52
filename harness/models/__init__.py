"""A model's name to its files, tokenizer, template and shape."""
