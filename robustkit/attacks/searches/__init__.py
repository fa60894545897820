"""Ways through a space. Each is a generator that asks the referee."""
