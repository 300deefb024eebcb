"""What predicts: features, the live model, students' states, bundles and similarity."""
