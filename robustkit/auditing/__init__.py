"""An audit: its parts, and how they run one after another."""
