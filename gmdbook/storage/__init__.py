"""Saving and loading estimators, without pickle."""

from gmdbook.storage.model_files import FORMAT_VERSION, load, save
from gmdbook.storage.registry import register

__all__ = ["FORMAT_VERSION", "load", "register", "save"]
