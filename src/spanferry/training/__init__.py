"""The epoch, checkpoint and optimizer loop that all models share."""
