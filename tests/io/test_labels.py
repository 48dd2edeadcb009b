"""Labels, splits and groups from the structure of folders and from tables."""

import openpyxl
import pytest

import gmdbook as gb
from gmdbook.io.labels import labelled_files, tidy_labels


def make(folder, *names):
    """Only the names count here, so the files are empty."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def columns_of(folder, places, **options):
    make(folder, *(f"{place}/{n}.png" for n, place in enumerate(places.split())))
    columns = labelled_files(folder, **options)[1]
    return {name: " ".join(values) for name, values in columns.items()}


@pytest.mark.parametrize(
    "places",
    [
        "test/a train/a train/b",
        "test_set/test_set/a training_set/training_set/a training_set/training_set/b",
        "seg_test/a seg_train/a seg_train/b",
        "archive/data/TestImages/a archive/data/TrainImages/a archive/data/TrainImages/b",
        "test/images/a train/images/a train/images/b",
        "a/test a/train b/train",
    ],
)
def test_a_split_is_reported_and_is_no_class(tmp_path, places):
    assert columns_of(tmp_path, places) == {"label": "a a b", "split": "test train train"}


@pytest.mark.parametrize(
    ("places", "labels"),
    [
        ("bus test_tube", "bus test_tube"),
        ("car train", "car train"),
        ("negative_test positive_test", "negative_test positive_test"),
        ("unpacked/cat unpacked/dog", "cat dog"),
        ("cat/images dog/images", "cat dog"),
        ("cat cat/more dog", "cat cat dog"),
        ("train/cat train/dog", "cat dog"),
    ],
)
def test_plain_classes(tmp_path, places, labels):
    assert columns_of(tmp_path, places) == {"label": labels}


@pytest.mark.parametrize(
    ("places", "message"),
    [
        ("p1/sick p1/well p2/sick", "could be 'p1', 'p2', or .* 'sick'.*class_level"),
        ("new/a new/b old/a old/b", "could be 'new', 'old'"),
        ("ground_truth/crack test/crack train/good", "'ground_truth' would not belong"),
        ("train/a train/b unlabelled", "'unlabelled' would not belong"),
        ("test train", r"test/0\.png is in no class folder"),
        ("test train/a train/b", "name the training folder alone"),
    ],
)
def test_doubtful_structures_are_refused(tmp_path, places, message):
    with pytest.raises(gb.GmdbookError, match=message):
        columns_of(tmp_path, places)


def test_the_folders_beside_the_classes_are_groups(tmp_path):
    found = columns_of(tmp_path / "1", "sick/p1 sick/p2 well/p3 well/p4")
    assert found == {"label": "sick sick well well", "group": "p1 p2 p3 p4"}
    found = columns_of(tmp_path / "2", "p1/sick p1/well p2/sick p2/well", class_level=2)
    assert found == {"label": "sick well sick well", "group": "p1 p1 p2 p2"}


def test_a_class_without_a_readable_file_is_an_error(tmp_path):
    make(tmp_path, "train/a/1.png", "test/a/1.png", "test/rare/deep/1.xyz", "train/notes.txt")
    with pytest.raises(gb.GmdbookError, match=r"rare holds no image.*1\.xyz"):
        labelled_files(tmp_path)


@pytest.mark.filterwarnings("ignore:The labels")
def test_one_spelling_per_class(tmp_path):
    assert len(set(tidy_labels(["\u00e9t\u00e9", "e\u0301te\u0301", "ÉTÉ"]))) == 1
    for apart in (["1.1", "1.10"], ["007", "7"], ["AA", "Aa", "aa"], ["1.0", "2.0"]):
        assert tidy_labels(apart) == apart
    assert columns_of(tmp_path / "1", "test/Cat train/cat train/cat")["label"] == "cat cat cat"
    assert columns_of(tmp_path / "2", "Polish polish")["label"] == "Polish polish"


FILES = ("p1/001.png", "p1/002.png", "p2/003.png")


def from_table(folder, table, **options):
    make(folder, *FILES)
    (folder / "table.csv").write_text(table, "utf-8")
    return labelled_files(folder, folder / "table.csv", **options)[1]


@pytest.mark.parametrize(
    "table",
    [
        "id,x,y,z\n001,1.0,0.0,0.0\n002,0.0,1.0,0.0\n003,1.0,0.0,0.0\n",
        "id;x;y\n001;TRUE;FALSE\n002;FALSE;TRUE\n003;TRUE;FALSE\n",
        "p1/001.png x\np1/002.png  y\np2/003.png x\n",
        "x p1/001.png\ny p1/002.png\nx p2/003.png\n",
        "file,label\nD:\\\\scans\\\\001.png,x\n/mnt/002.png,y\nhttps://a.example/003.png,x\n",
        '"name" "kind"\n"1" "001.png" "x"\n"2" "002.png" "y"\n"3" "003.png" "x"\n',
        '"kind"\n"001.png"\t"x"\n"002.png"\t"y"\n"003.png"\t"x"\n',
        "file\tkind\n7\t001.png\tx\n8\t002.png\ty\n9\t003.png\tx\n",
        "Unnamed: 0,scan,kind\n0,001.png,x\n1,002.png,y\n2,003.png,x\n",
        "image,label\n1,x\n2.0,y\n3,x\n",
        "file,class,target\n001,x,0\n002,y,1\n003,x,0\n",
        'file,label,note\n001,x,"two\nlines"\n002,y,\n003,x,\n001,x,again\n',
        "file,kind,subset\n001,x,train\n002,y,Test\n003,x,val\n",
    ],
)
def test_further_tables_as_programs_write_them(tmp_path, table):
    assert from_table(tmp_path, table)["label"] == ["x", "y", "x"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,patient,finding\n001,p1,x\n002,p1,y\n003,p2,x\n", "several.*'finding'.*label_col"),
        ("file,slide\n001,s1\n002,s2\n003,s3\n", "'slide' divides each folder.*group_column"),
        ("file,part\n001,train\n002,test\n003,train\n", "no column of labels"),
        ("file,category,target\n001,a,0\n002,a,1\n003,b,0\n", "several columns"),
        ("file,x,y\n001,1,0\n002,1,1\n003,0,1\n", "line 3.*marked in 2"),
        ('"file","label"\n"001","x"\n"002",NA\n"003","NA"\n', "line 3.*has no label"),
        ("file,label\nlost,x\n002,y\n003,x\n", "line 2: 'lost' is no image"),
        ("file,label\n001,x\n002,#N/A\n003,x\n", "line 3.*has no label"),
        ("file,label\n001,x\np2/002.png,y\n", "line 3.*is no image"),
        ("file,label,top,left,height,width\n001,x,0,0,5,5\n", "boxes or points.*--marks"),
        ("file,class,xmin,ymin\n001,x,0,0\n001,x,7,9\n", "boxes or points"),
        ("file,label,row,col\n001,x,0,0\n001,y,0,9\n", "boxes or points"),
        ('file,bbox,label\n001,"[1, 2, 3, 4]",x\n001,"[5, 2, 3, 4]",x\n', "boxes or points"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, table, message):
    with pytest.raises(gb.GmdbookError, match=message):
        from_table(tmp_path, table)


@pytest.mark.parametrize("one", ["1.0", "1,00", "1.000000000000000000e+00", "１", "1."])
def test_a_number_is_one_class_however_it_is_written(tmp_path, one):
    assert from_table(tmp_path, f"001;{one}\n002;1\n003;20\n")["label"] == ["1", "1", "20"]


def test_a_table_gives_the_split_and_our_own_mark_of_text_is_dropped(tmp_path):
    found = from_table(tmp_path, "file,label,set\n001,'=1,train\n002,'+,Test\n003,'a,val\n")
    assert found == {"label": ["=1", "+", "'a"], "split": ["train", "test", "validation"]}


@pytest.mark.parametrize("with_labels", [False, True])
def test_a_table_of_groups_goes_with_class_folders(tmp_path, with_labels):
    make(tmp_path, "train/a/1.png", "train/b/2.png", "test/a/1.png")
    rows = ["file,group,label", "train/a/1.png,17,a", "train/b/2.png,17.0,b"]
    text = "\n".join(row if with_labels else row.rpartition(",")[0] for row in rows)
    (tmp_path / "groups.csv").write_text(text)
    whole = labelled_files(tmp_path, group_column="group")[1]
    assert whole["label"] == ["a", "a", "b"]
    assert whole["group"] == ["test/a/1.png", "17", "17"]
    (tmp_path / "groups.csv").write_text(text + "\ntest/a/1.png,18" + ",a" * with_labels)
    part = labelled_files(tmp_path / "train", group_column="group")[1]
    assert part == {"label": ["a", "b"], "group": ["17", "17"]}


def test_a_workbook(tmp_path):
    make(tmp_path, *FILES)
    book = openpyxl.Workbook()
    book.active.append(["Counted in spring"])
    sheet = book.create_sheet("Labels")
    for row in (["Study"], [], ["Image", "Grade", "Donor"], [1, 7, "a"], [2, 7.0], [3, 7, "b"]):
        sheet.append(row)
    sheet.merge_cells("C4:C5")
    sheet["B6"].number_format = "000"
    book.save(path := tmp_path / "labels.xlsx")
    found = labelled_files(tmp_path, path, group_column="donor")[1]
    assert found == {"label": ["7", "7", "007"], "group": ["a", "a", "b"]}
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(gb.GmdbookError, match="both name images"):
        labelled_files(tmp_path, path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(gb.GmdbookError, match=r"labels\.xlsx is damaged"):
        labelled_files(tmp_path, path)


def test_a_split_of_flat_folders_goes_with_a_table(tmp_path):
    make(tmp_path, "train/1.png", "test/2.png", "preview.png")
    (tmp_path / "table.csv").write_text("1.png,a\n2.png,b\n")
    with pytest.warns(UserWarning, match="preview"):
        found = labelled_files(tmp_path, tmp_path / "table.csv")[1]
    assert found == {"label": ["b", "a"], "split": ["test", "train"]}
