"""A detector, which must fire on its positive classes and stay silent on the rest."""
