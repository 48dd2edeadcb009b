"""The book and the manual as a static site, built by Sphinx from the stored outputs."""

from gmdbook.book.site.building import build_site

__all__ = ["build_site"]
