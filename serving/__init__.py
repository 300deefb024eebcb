"""The store, the features and the HTTP service. Needs no training library."""
