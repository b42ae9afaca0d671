"""What a saved model consists of, its card, and the Hub."""
