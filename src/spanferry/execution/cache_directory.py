"""The root directory of all caches."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return `$SPANFERRY_CACHE`, or the platform's user cache directory."""
    return Path(os.environ.get("SPANFERRY_CACHE") or user_cache_path("spanferry"))
