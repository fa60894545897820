"""Search methods. Each is a generator that sends its queries through the referee."""
