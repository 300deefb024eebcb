"""The report that every training run writes."""
