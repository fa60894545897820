"""The tests of Jain and Wallace (2019), on a given model."""
