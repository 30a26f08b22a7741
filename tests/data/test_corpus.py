import csv
import io

import pytest

from edgernn.data.corpus import holds_texts, read_column, read_labelled, read_pairs, read_text
from edgernn.errors import EdgernnError

AWKWARD = ['"Great," she said', "#1 in my book; truly", 'A 5" screen, café-grade', "10"]
REVIEWS = [
    (text, "good" if n % 2 else "bad") for n, text in enumerate(AWKWARD + [f"it is thing {n}" for n in range(30)])
]
PAIRS = [("Go.", "Va !"), ('"Look," she said.', "Elle a dit : « Regarde. »"), ('"Wait', '# Attends"')]
PAIRS += [(f"I see {n} cats.", f"Je vois {n} chats.") for n in range(30)]


def table(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


def spellings(header, rows):
    """The same table as people and spreadsheets save it."""
    return {
        "commas": table([header, *rows]),
        "semicolons": table([header, *rows], ";"),
        "quoted tabs": table([header, *rows], "\t"),
        "bare tabs": "\n".join(map("\t".join, [header, *rows])),
        "all quoted": table([header, *rows], quoting=csv.QUOTE_ALL),
        "no header": table(rows),
        "byte order mark": "\ufeff" + table([header, *rows]),
        "old line ends": table([header, *rows], lineterminator="\r"),
        "empty rows": table([[], header, *(each for row in rows for each in (row, ["", ""]))]),
        "title": table([["My data"], [], header, *rows]),
        "title with a comma": "Exported on Monday, 3 May\n" + table([header, *rows]),
        "spreadsheet title": table([["My data", ""], header, *rows], ";"),
        "empty last column": table([[*row, ""] for row in (header, *rows)]),
        "row numbers": table([["", *header], *([str(number), *row] for number, row in enumerate(rows))]),
    }


def saved(folder, text, encoding="utf-8"):
    (folder / "data.csv").write_bytes(text.encode(encoding, "replace"))
    return folder / "data.csv"


@pytest.mark.parametrize("how", spellings([], []))
def test_labelled_texts_read_the_same_however_they_were_saved(tmp_path, how):
    path = saved(tmp_path, spellings(["review", "verdict"], REVIEWS)[how])
    assert holds_texts(path, None)
    dataset = read_labelled(path, None, None)
    assert [(one.x[0], dataset.classes[one.y]) for one in dataset.recordings] == REVIEWS
    assert read_column(path, dataset.features[0])[-len(REVIEWS) :] == [text for text, _ in REVIEWS]


@pytest.mark.parametrize("how", spellings([], []))
def test_pairs_read_the_same_however_they_were_saved(tmp_path, how):
    assert read_pairs(saved(tmp_path, spellings(["English", "French"], PAIRS)[how])) == PAIRS


def test_columns_can_be_named_or_numbered(tmp_path):
    path = saved(tmp_path, table([["en", "fr"], *PAIRS]))
    assert read_pairs(path, "FR", "en") == read_pairs(path, "2") == [pair[::-1] for pair in PAIRS]


def test_of_two_likely_labels_the_user_must_choose(tmp_path):
    path = saved(
        tmp_path, table([["review", "verdict", "shop"], *([*row, "AB"[n // 20]] for n, row in enumerate(REVIEWS))])
    )
    with pytest.raises(EdgernnError, match="Name it with --label"):
        read_labelled(path, None, None)
    assert read_labelled(path, None, "shop").classes == ["A", "B"]


@pytest.mark.parametrize("other", ["walking up the stairs", "Monday 4 January 2021 10:{:02}", "take_{}.csv"])
def test_a_sensor_table_is_not_taken_for_text(tmp_path, other):
    rows = [[n / 7, n / 3, other.format(n)] for n in range(60)]
    assert not holds_texts(saved(tmp_path, table([["ax", "ay", "other"], *rows])), None)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    for read in (read_text, read_pairs):
        with pytest.raises(EdgernnError, match=r"data\.csv is not text in the UTF-8 encoding"):
            read(saved(tmp_path, table(PAIRS), encoding))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no text"),
        (",,\n", "has one column"),
        ("one column\n" * 9, "has one column"),
        (table(PAIRS) + "Hello, you,Salut\n", "line 34 has 3 cells"),
        (table(PAIRS) + '"Cut off', "quote left open"),
    ],
)
def test_a_broken_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(EdgernnError, match=cause):
        read_pairs(saved(tmp_path, text))
