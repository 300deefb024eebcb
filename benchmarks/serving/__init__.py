"""Speed, memory and crash safety."""
