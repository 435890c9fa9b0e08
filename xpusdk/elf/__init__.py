"""What a binary needs and offers, and how the loader would resolve it."""
