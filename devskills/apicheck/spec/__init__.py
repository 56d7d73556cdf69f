"""Loading an OpenAPI document into one model for every version."""
