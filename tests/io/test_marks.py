import json

import pytest
import xarray as xr
from PIL import Image

import gmdbook as gb
from gmdbook.io.marks import read_marks, write_marks

HEAD = "file,label,top,left,height,width\n"
CLEAN = HEAD + "a.png,cell,2,5,10,20\na.png,=dust,20,30,4,6\nb.png,,,,,\n"
VOC = """<annotation><filename>old name.jpg</filename><size><width>60</width><height>40</height>
</size>{}</annotation>"""
OBJECT = """<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>
<ymax>{}</ymax></bndbox></object>"""
COCO = {
    "images": [
        {"id": 7, "file_name": "images/a.png", "width": 60, "height": 40},
        {"id": 8, "file_name": "b.png"},
    ],
    "categories": [{"id": 1, "name": "cell"}, {"id": 2, "name": "=dust"}],
    "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [5, 2, 20, 10]},
        {"image_id": 7, "category_id": 2, "bbox": [30, 20, 6, 4]},
        {"image_id": 8, "category_id": 1, "bbox": [0, 0, 60, 40], "iscrowd": 1},
    ],
}


@pytest.fixture
def read(tmp_path):
    for name in "ab":
        Image.new("RGB", (60, 40), "red").save(tmp_path / f"{name}.png")

    def read(text, name="marks.csv", **options):
        (tmp_path / name).write_text(text)
        return read_marks(tmp_path, tmp_path / name, **options)

    return read


def assert_same(found, wanted):
    assert list(found) == list(wanted)
    for file in wanted:
        xr.testing.assert_equal(found[file], wanted[file])


def test_scenes_come_with_their_tables_and_are_written_back(read, tmp_path):
    clean = read(CLEAN)
    scenes, (first, second) = gb.read_scenes(tmp_path, tmp_path / "marks.csv")
    assert [(each.file, each.shape) for each in scenes] == [(f"{n}.png", (40, 60, 3)) for n in "ab"]
    assert (first.left.values.tolist(), second.sizes["object"]) == ([5, 30], 0)
    rows = {"a.png": [("cell", (2, 5, 10, 20)), ("=dust", (20, 30, 4, 6))], "b.png": []}
    write_marks(tmp_path / "again.csv", rows)
    assert ",'=dust," in (tmp_path / "again.csv").read_text()
    assert_same(read_marks(tmp_path, tmp_path / "again.csv"), clean)


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "a.png,60,40,cell,5,2,25,12\na.png,60,40,=dust,30,20,36,24\nb.png,60,40,,,,,\n",
        "My marks\n\nFile;Label;Top (px);Left (px);Height;Width\n"
        "A.PNG;cell;2,0;5;10;20\na;=dust;20;30;4;6\n\na;=dust;20;30;4;6\nb.png\n",
        "Label,file,X,Y,BX,BY,Width,Height\ncell,a.png,15,7,5,2,20,10\n"
        "=dust,a.png,33,22,30,20,6,4\n,b.png\n",
    ],
)
def test_other_tables_say_the_same(read, text):
    assert_same(read(text, "other.csv"), read(CLEAN))


def test_coco_and_voc_say_the_same(read, tmp_path):
    assert_same(read(json.dumps(COCO), "coco.json"), read(CLEAN))
    (tmp_path / "voc").mkdir()
    objects = OBJECT.format("cell", 6, 3, 25, 12) + OBJECT.format("=dust", 31, 21, 36, 24)
    for name, content in {"a": objects, "b": "", "elsewhere": objects}.items():
        (tmp_path / "voc" / f"{name}.xml").write_text(VOC.format(content))
    with pytest.warns(UserWarning, match="1 of the 3 images .* not in the folder"):
        assert_same(read_marks(tmp_path, tmp_path / "voc"), read(CLEAN))


def test_points_groups_and_unnamed_images(read):
    with pytest.warns(UserWarning, match="no marks for 1 of the 2 images, such as b.png"):
        (found,) = read("file,x,y,slide\na.png,50,3,s1\n", group_column="slide").values()
    assert (found.row, found.col, found.label, found.group) == (3, 50, "object", "s1")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "b.png,cell,2,80,5,5\n", "line 5: the mark in b.png .* outside .* 60 wide"),
        (CLEAN + "b.png,cell,50,2,5,5\n", "swapped"),
        (CLEAN + "b.png,cell,2,,5,5\n", "line 5: b.png has no left"),
        (CLEAN + "b.png,,2,2,5,5\n", "line 5: b.png has no label"),
        (CLEAN + "b.png,cell,2,two,5,5\n", "line 5: left is 'two'"),
        (CLEAN + 'b.png,cell,2,"1,024",5,5\n', "thousands"),
        (CLEAN + "b.png,cell,2,1.024,5,5\n", "left is '1.024', which could be thousands"),
        (CLEAN + "c.png,cell,2,2,5,5\n", "'c.png' is no image"),
        ("file,label\na.png,cell\nb.png,dust\n", "needs the columns top, left"),
        ("file,x,y,width,height\na.png,9,9,5,5\n", "corner or its centre"),
        ("file,kind of cell,row,col\na.png,red,9,9\n", "'kind of cell' holds words"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(gb.GmdbookError, match=cause):
        read(text)


@pytest.mark.filterwarnings("ignore:.* has no marks for")
@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.json", "[1, 2]", "not a COCO file"),
        ("c.json", "{", "not a COCO file"),
        ("c.json", json.dumps(COCO).replace('"width": 60', '"width": 120'), "not resized"),
        ("c.json", json.dumps(COCO).replace(".png", "x.png"), "names no image"),
        ("a.xml", "<annotation><object>", "not a Pascal VOC file"),
        ("a.xml", VOC.format("<object><name>cell</name></object>"), "not a Pascal VOC file"),
        ("a.xml", VOC.format(OBJECT.format("cell", 30, 3, 5, 12)), "object 1: .* negative size"),
    ],
)
def test_faulty_annotations_are_refused_with_their_cause(read, name, text, cause):
    with pytest.raises(gb.GmdbookError, match=cause):
        read(text, name)
