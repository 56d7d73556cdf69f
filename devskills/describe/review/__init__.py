"""The model's review of a change: prompts, output schemas and verification."""
