"""Studies of the attacks. `README.md` here has the method and the figures."""
