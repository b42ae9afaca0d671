"""What real text holds besides ordinary words: literals, names, terms, odd case and typing errors."""
