"""Picking and filtering: the pure stages between what a sensor hands over and what the gate judges."""
