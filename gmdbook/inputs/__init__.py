"""Checking what users pass: arrays, labels and weights."""
