"""The MCP server. It requires the `mcp` extra."""
