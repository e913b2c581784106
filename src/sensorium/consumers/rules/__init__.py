"""Pure rules on the way from the journal to a wake: budgets, retries, routing and selection."""
