"""The suite `shipping`: exports, control over the output, and the server."""
