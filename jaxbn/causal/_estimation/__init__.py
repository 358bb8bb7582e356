"""Estimating an identified effect from the rows, with its sampling distribution."""
