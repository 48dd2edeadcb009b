"""Saving and loading estimators, without pickle."""

from gmdbook.storage.model_files import FORMAT_VERSION, load, save

__all__ = ["FORMAT_VERSION", "load", "save"]
