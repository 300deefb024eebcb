"""Routes translate HTTP and call the service, which knows none."""
