"""Everything that changes stored answers. All of it goes through `UnitOfWork`."""
