"""Hugging Face models: loading checkpoints, and adapting networks, pipelines and prompts."""
