"""Word attributions, and tests of their faithfulness."""
