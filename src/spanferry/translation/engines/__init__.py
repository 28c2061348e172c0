"""Translation engines. Each module wraps its third-party library and imports it lazily."""
