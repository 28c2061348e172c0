"""Records, events, diagnostics, errors and parameter validation."""
