"""Reading, storing and preparing logs. Needs no training library."""
