import numpy as np
import pytest

from gmdbook.detection.objects import object_table, shared_areas
from gmdbook.plots.scenes import plot_detections


@pytest.mark.parametrize("scale", [1, 20])
def test_tags_are_readable_and_beside_the_objects_at_any_size(scale):
    boxes = scale * np.array([[20 + 16 * (n // 5), 10 + 16 * (n % 5), 15, 15] for n in range(15)])
    found = object_table(np.arange(15) % 10, boxes)
    picture = plot_detections(np.zeros((90 * scale, 100 * scale), np.uint8), found)
    picture.draw_without_rendering()
    (ax,) = picture.axes
    tags = [tag for tag in ax.texts if tag.get_text()]
    assert 10 <= len(tags) < 15
    for tag in tags:
        assert tag.get_window_extent().height > picture.bbox.width / 80
        extent = tag.get_window_extent().transformed(ax.transData.inverted())
        place = np.array([[extent.ymin, extent.xmin, abs(extent.height), extent.width]])
        assert shared_areas(place, boxes).sum() < 0.3 * place[0, 2:].prod()


def test_a_class_keeps_its_colour_and_its_whole_name_in_the_legend():
    classes = ["dust", "a $x_$ cell with a very long name " * 3, "other"]
    boxes, colours = np.array([[5.0, 5, 9, 9], [20, 20, 9, 9]]), []
    for labels in (classes[1], classes[1]), (classes[1], classes[0]):
        found = object_table(np.array(labels), boxes)
        picture = plot_detections(np.zeros((40, 40, 3)), found, classes=classes)
        colours.append(picture.axes[0].collections[0].get_edgecolor().tolist())
    assert colours[0][0] == colours[0][1] == colours[1][0] != colours[1][1]
    picture.draw_without_rendering()
    legend = picture.axes[0].get_legend()
    assert legend.get_texts()[1].get_text().count("name") == 3
    assert all(picture.bbox.contains(*point) for point in legend.get_window_extent().corners())
