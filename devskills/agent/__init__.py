"""The agent loop, the Messages API client, and verification of the model's output."""
