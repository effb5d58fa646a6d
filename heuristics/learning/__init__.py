"""Trains a model on branch points: data cleaning, sample weights, cross-validation and fitting."""
