"""How each kind of database is reached and copied."""
