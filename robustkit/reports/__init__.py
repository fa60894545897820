"""What people read, made from run records alone."""
