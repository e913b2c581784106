"""The operations that the command line, the MCP server and the page all call."""
