"""Which answers are stored? Only `UnitOfWork` may call what changes them."""
