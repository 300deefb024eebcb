"""How good a model is: scores, baselines, comparisons, the report and the promotion gate."""
