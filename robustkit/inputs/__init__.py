"""What every run starts from: its options, its model, its data and its limit on queries."""
