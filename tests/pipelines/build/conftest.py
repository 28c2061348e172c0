import pytest


@pytest.fixture(autouse=True)
def change_directory(working_directory):
    """Run every test in its own temporary directory."""
