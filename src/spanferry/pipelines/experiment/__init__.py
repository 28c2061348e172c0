"""The `experiment` command, which runs a recipe's grid of trainings and tabulates the scores."""
