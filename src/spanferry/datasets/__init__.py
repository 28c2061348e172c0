"""Dataset conversion, splitting, label maps, filters and cards."""
