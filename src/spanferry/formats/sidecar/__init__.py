"""The sidecar: a native file that stores the fields that an output format cannot."""
