"""The tests of Wiegreffe and Pinter (2019), which train further models."""
