"""The pages for teachers and operators, which call the same API as any client."""
