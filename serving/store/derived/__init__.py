"""What is stored although it could be rebuilt from the answers."""
