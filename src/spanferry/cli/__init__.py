"""The command line: one module per command, each a thin wrapper around a public function."""
