"""The one control layer that the command line, the MCP server and the page all call."""
