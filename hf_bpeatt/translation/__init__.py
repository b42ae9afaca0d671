"""Raw text to translations, in batches."""
