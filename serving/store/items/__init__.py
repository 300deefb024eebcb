"""The catalogue of items and skills."""
