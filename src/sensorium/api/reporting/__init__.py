"""Read-only operations: status, explanations, history and `doctor`."""
