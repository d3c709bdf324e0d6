"""The benchmark of recall and false boxes."""

import pytest
from click.testing import CliRunner

from benchmarks.recall import main, score
from tests.workloads.graphs import picture

CSV = "picture,x0,y0,x1,y1\na.png,20,10,30,20\na.png,100,50,110,60\n"


@pytest.fixture
def run(tmp_path):
    """One labelled target can be seen and one cannot. The second picture has something that nobody labelled."""
    for name in ("a.png", "b.png"):
        (tmp_path / name).write_bytes(picture((200, 100), {"red": (20, 10, 30, 20)}))

    def run(name, text, *options):
        (tmp_path / name).write_text(text)
        labels = tmp_path / name if name.endswith(".csv") else tmp_path
        return CliRunner().invoke(main, [str(tmp_path), str(labels), *options]).output

    return run


@pytest.mark.parametrize(
    "labels",
    [
        ("people.csv", CSV),
        ("people.csv", "Flight 3\n\n" + CSV.replace(",", ";").replace("picture", "Picture") + ";;;;\n"),
        ("a.txt", "0 0.125 0.15 0.05 0.1\n0 0.525 0.55 0.05 0.1\n1 0.9 0.9 0.1 0.1\n", "--class=0"),
    ],
)
def test_both_forms_of_labels_give_the_same_counts(run, labels):
    lines = ["2 pictures: found 1 of 2 targets (50.0%)", "at an IoU of 0.5: 1", "false boxes: 1 (0.5 a picture)"]
    assert run(*labels).splitlines() == lines


def test_a_label_of_a_missing_picture_is_named(run):
    assert "line 4: the folder has no picture 'c.png'" in run("people.csv", CSV + "c.png,1,1,2,2\n")


def test_one_box_finds_one_target_and_a_box_round_everything_finds_none():
    targets = [[10, 10, 20, 20], [12, 10, 22, 20]]
    assert score(targets, [[11, 10, 21, 20]])["found"] == 1
    assert dict(score(targets, [[-85, -85, 115, 115]])) == {"targets": 2, "found": 0, "strict": 0, "false": 1}


def test_light_copies_are_compared_on_the_pictures_that_get_one(run, tmp_path):
    (tmp_path / "c.bmp").write_bytes(picture((200, 100), {"red": (16, 16, 32, 32)}, format="BMP"))
    last = run("people.csv", CSV + "c.bmp,16,16,32,32\n", "--light=80").splitlines()[-1]
    assert last.startswith("light_quality = 80: 1 copies keep 0.0") and "found 1 for 1, 1.000 (1.00-1.00)" in last
