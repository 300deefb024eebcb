"""What bundles of earlier formats need. Nothing outside this package knows how they differ."""
