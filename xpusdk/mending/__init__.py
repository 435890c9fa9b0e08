"""Find the edits that make a recipe fit archives which are not as it expects."""
