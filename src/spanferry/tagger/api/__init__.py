"""Entry points: tag and train."""
