"""How well trained models predict, and find similar items."""
