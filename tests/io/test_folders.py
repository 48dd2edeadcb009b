import unicodedata

import numpy as np
import pytest
from PIL import Image

import gmdbook as gb
from gmdbook.io import folders


def put(folder, *names, shape=(4, 6)):
    for grey, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", shape[::-1], grey).save(folder / name, "PNG")


def labelled(data):
    return dict(zip(data.file.values.tolist(), data.label.values.tolist(), strict=True))


def test_folder_names_are_labels_and_clutter_is_left_out(tmp_path):
    files = {
        "007/a.PNG": "007",
        "7/deep/b.png": "7",
        "7/no-ending": "7",
        "Größe 字/é.png": "Größe 字",
    }
    put(
        tmp_path, *files, "007/._a.PNG", "7/Thumbs.db", ".ipynb_checkpoints/a.png", "__MACOSX/a.png"
    )
    (tmp_path / ".DS_Store").write_bytes(b"\0\0\0\1")
    (tmp_path / "7/notes.txt").write_text("P1 is the first patient")
    (tmp_path / "weights.csv").write_text("BMI,height,weight\n22,180,71\n" * 9)
    (tmp_path / "7/loop").symlink_to(tmp_path)
    (tmp_path / "empty").mkdir()
    data = gb.read_folder(tmp_path)
    assert labelled(data) == files
    assert data.image.dims == ("sample", "row", "col")
    assert "file" in data.image.coords
    np.testing.assert_allclose(data.image[:, 0, 0] * 255, range(4))


def test_train_and_test_folders_are_not_classes(tmp_path):
    put(tmp_path, "Train/cat/a.png", "Train/dog/a.png", "test/cat/a.png")
    assert gb.read_folder(tmp_path).label.values.tolist() == ["cat", "dog", "cat"]
    assert gb.read_folder(tmp_path / "test/cat").label.values.tolist() == ["cat"]


def test_mixed_sizes(tmp_path):
    put(tmp_path, "a/1.png", "a/2.png")
    put(tmp_path, "a/3.png", shape=(20, 10))
    assert gb.read_folder(tmp_path).image.shape == (3, 4, 6)
    assert gb.read_folder(tmp_path, size=5).image.shape == (3, 5, 5)
    own_widths = gb.read_folder(tmp_path, size=(8, None)).image
    assert own_widths.notnull().all("row").sum("col").values.tolist() == [12, 12, 4]


@pytest.mark.parametrize("name", ["a/broken.png", "a/phone.HEIC"])
def test_an_unreadable_image_is_named(tmp_path, name):
    put(tmp_path, "a/1.png")
    (tmp_path / name).write_bytes(b"no image")
    with pytest.raises(gb.GmdbookError, match=name):
        gb.read_folder(tmp_path)


def test_unusable_folders_say_why(tmp_path, monkeypatch):
    with pytest.raises(gb.GmdbookError, match="no images"):
        gb.read_folder(tmp_path)
    with pytest.raises(gb.GmdbookError, match="absent"):
        gb.read_folder(tmp_path / "absent")
    put(tmp_path, "a/1.png", "stray.png")
    with pytest.raises(gb.GmdbookError, match=r"stray\.png is in no class folder"):
        gb.read_folder(tmp_path)
    monkeypatch.setattr(folders, "MOST_FOLDER_PIXELS", 23)
    with pytest.raises(gb.GmdbookError, match="smaller size"):
        gb.read_folder(tmp_path / "a")


def read_with(folder, table, **options):
    put(folder, "1.png", "2.png", unicodedata.normalize("NFD", "sub/é.png"))
    (folder / "labels.csv").write_bytes(table.encode() if isinstance(table, str) else table)
    return gb.read_folder(folder, labels=folder / "labels.csv", **options)


@pytest.mark.parametrize(
    "table",
    [
        "file,label\n1.png,007\n2.png,NA\nsub/é.png,1\n",
        "1.png,007\n2.png,NA\nsub/é.png,1",
        "\ufeffsep=;\r\nDatei;Art\r\n1.PNG;007\r\n;\r\n2.png;NA\r\nsub\\é.png;1\r\n",
        "My labels, 2024\n\nClass\tFile\tnote\n1\té.png\tx, y\n007\t1.png\nNA\t2.png\n",
        'name , kind,,\r"./1.png" , "007",,\r/home/a/2.png, NA,,\rC:\\a\\sub\\é.png, 1,,\r',
        ",image,digit\n1,2.png,NA\n2,1.png,007\n3,é.png,1\n",
        "id|label\n1|007\n2|NA\né|1\nid|label\n2|NA\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, table):
    assert read_with(tmp_path, table).label.values.tolist() == ["007", "NA", "1"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,label\n1.png,a\n9.png,b\n", r"line 3: '9.png' is no image"),
        ("file,label\n9.png,b\n1.png,a\n", r"line 2: '9.png' is no image"),
        ("9,b\n1,a\n", r"line 1: '9' is no image"),
        ("file,label\n1.png,a\nother/2.jpg,b\n", r"line 3"),
        ("file,label\n1.png,a\n2.png,\n", r"line 3: 2.png has no label"),
        ("file,label\n1.png,a\n1.png,b\n", r"lines 2 and 3 differ"),
        ("file,label\n1.png,cat, black\n", r"line 2 has more entries"),
        ("file,age,kind\n1.png,3,a\n", r"several columns.*'age', 'kind'"),
        ('file,label\n1.png,"a\n2.png,b\n', r"quote is left open in the row of 1.png"),
        ("file\n1.png\n", r"no column of labels"),
        ("file,label\nx.png,a\n", r"No column"),
        ("", r"No column"),
        ("file,label\n1.png,é\n".encode("utf-16"), r"CSV UTF-8"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*has no row")
def test_faults_in_a_table_are_named(tmp_path, table, message):
    with pytest.raises(gb.GmdbookError, match=message):
        read_with(tmp_path, table)


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    put(tmp_path, "a/x.png", "b/x.png")
    with pytest.raises(gb.GmdbookError, match=r"a/x.png or b/x.png"):
        read_with(tmp_path, "x.png,a\n")


def test_a_table_may_choose_images_and_give_groups(tmp_path):
    table = "file,Patient,kind\n2.png,03,b\n1.png,04,a\n"
    with pytest.warns(UserWarning, match="no row for 1 of the 3"):
        data = read_with(tmp_path, table, label_column="kind", group_column="patient")
    assert labelled(data) == {"1.png": "a", "2.png": "b"}
    assert data.group.values.tolist() == ["04", "03"]


def test_labels_that_differ_only_in_case_are_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="'Cat' and 'cat'"):
        data = read_with(tmp_path, "1.png,cat\n2.png,Cat\né.png,dog\n")
    assert data.label.values.tolist() == ["cat", "cat", "dog"]


def test_kinds_of_space_make_no_new_class(tmp_path):
    data = read_with(tmp_path, "1.png,big cat\n2.png,big\xa0cat\né.png,big  cat\n")
    assert set(data.label.values) == {"big cat"}


def numbered_folder(folder, heading):
    """Files 1.png to 12.png, and a table of row numbers, the files in reverse, and labels."""
    for n in range(1, 13):
        Image.new("L", (2, 2)).save(folder / f"{n}.png")
    rows = "".join(f"{n},{13 - n},c{13 - n}\n" for n in range(1, 13))
    (folder / "table.csv").write_text(f"{heading}\n{rows}")
    return folder / "table.csv"


@pytest.mark.parametrize("heading", ["id,image,label", ",scan,label", "image,file,label"])
def test_row_numbers_are_not_taken_for_files(tmp_path, heading):
    data = gb.read_folder(tmp_path, labels=numbered_folder(tmp_path, heading))
    assert [f"{label[1:]}.png" for label in data.label.values] == list(data.file.values)


@pytest.mark.parametrize("heading", ["No,Scan,label", "id,scan,label", ""])
def test_two_columns_that_could_name_the_files_are_refused(tmp_path, heading):
    with pytest.raises(gb.GmdbookError, match="could both name the images"):
        gb.read_folder(tmp_path, labels=numbered_folder(tmp_path, heading))


def test_the_groups_are_not_taken_for_labels(tmp_path):
    table = numbered_folder(tmp_path, "patient,file,finding")
    data = gb.read_folder(tmp_path, labels=table, group_column="patient")
    assert (data.label.values[0], data.group.values[0]) == ("c1", "12")
    table.write_text("file,patient\n" + "".join(f"{n}.png,{n % 3}\n" for n in range(1, 13)))
    with pytest.raises(gb.GmdbookError, match="no column of labels"):
        gb.read_folder(tmp_path, labels=table, group_column="patient")


def test_files_may_stand_under_an_empty_heading_beside_numbered_labels(tmp_path):
    table = numbered_folder(tmp_path, "")
    table.write_text(",grade\n" + "".join(f"{n},{1 + n % 3}\n" for n in range(1, 13)))
    data = gb.read_folder(tmp_path, labels=table)
    assert list(data.label.values) == [str(1 + int(file[:-4]) % 3) for file in data.file.values]


def test_a_heading_counts_though_the_first_file_under_it_is_missing(tmp_path):
    table = numbered_folder(tmp_path, "")
    table.write_text("id,image,label\n1,99,a\n2,1,b\n3,2,c\n")
    with pytest.raises(gb.GmdbookError, match="line 2: '99' is no image"):
        gb.read_folder(tmp_path, labels=table)
