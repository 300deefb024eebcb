"""The item-similarity network (Mussack et al. 2019)."""
