"""The pictures of scenes, under the names that the chapters use."""

from gmdbook.plots.scenes import Boxes, outlines, plot_detections, plot_saliency, show_scene

__all__ = ["Boxes", "outlines", "plot_detections", "plot_saliency", "show_scene"]
