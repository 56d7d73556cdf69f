"""Publishing a description to GitHub or GitLab."""
