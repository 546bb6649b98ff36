import gzip

import numpy as np
import pandas as pd
import pytest
from logs import drifting, predictor

close = np.testing.assert_allclose
TABLE = drifting(25)[["id", "t", "a", "b", "kind", "won"]].round(2)
TABLE = TABLE.assign(t=pd.Timestamp("2024-02-20") + pd.to_timedelta(TABLE.t, "D"), b=(TABLE.b * 100).round(1))
TABLE["kind"] = TABLE.kind.replace({"x": 'café, "au lait"'})
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")


def predictions(table, **options):
    model = predictor(outcome="won", model="linear", lam=0.5, penalty=1, **options)
    return model.fit(table).predict(table)


def csv(table=TABLE, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


SAVED = {
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "spaces": csv(na_rep="NA", sep=" "),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title": "Export, spring 2024\n\n" + CLEAN,
    "a padded title": "Export,,,,,\n,,,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n1,", "\n\n,,,,,\n  \n1,") + "\n\n",
    "a repeated header": csv(TABLE[:50]) + csv(TABLE[50:]),
    "other names": csv(TABLE.rename(columns={"id": " ID", "t": "T ", "won": "Won"})),
    "an index": csv(index=True),
    "yes and no": csv(TABLE.assign(won=TABLE.won.map({0: "No", 1: "yes"}))),
    "NA": csv(na_rep="NA"),
    "units": csv(TABLE.assign(a=TABLE.a.map("{} kg".format))),
    "accents and spaces encoded two ways": CLEAN.replace("é, ", "e\u0301,\u00a0", 3),
    "money": csv(TABLE.assign(b=TABLE.b.map("${:,.2f}".format))),
    **{
        form: csv(date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%Y%m%d", "%Y/%m/%d")
    },
}


@pytest.mark.parametrize("how", SAVED)
def test_text_as_people_save_it_gives_the_clean_result(how, tmp_path):
    (tmp_path / "it's.csv").write_bytes(SAVED[how].encode())
    close(predictions(tmp_path / "it's.csv"), predictions(TABLE))


def test_every_format_gives_the_same_result(tmp_path):
    TABLE.to_parquet(tmp_path / "a.parquet")
    TABLE.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        TABLE.to_excel(book, sheet_name="Log", index=False, startrow=2, startcol=1)
    for path in tmp_path.iterdir():
        close(predictions(str(path)), predictions(TABLE))


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_ids_stay_as_written(suffix, tmp_path):
    table, path = TABLE.assign(id=["0" * (i % 5) + str(i // 5) for i in TABLE.id]), tmp_path / f"a.{suffix}"
    path.write_text(
        csv(table) if suffix == "csv" else table.to_json(orient="records", lines=True, date_format="iso")
    )
    close(predictions(path), predictions(TABLE))


@pytest.mark.parametrize(
    ("content", "message", "fix"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8.*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "not UTF-8.*--encoding", {"encoding": "utf-16"}),
        (
            csv(
                TABLE.assign(
                    t=pd.to_datetime({"year": 2024, "month": 4, "day": TABLE.groupby("id").cumcount() + 3})
                ),
                date_format="%d/%m/%Y",
            ).encode(),
            "'t' has ambiguous dates: '03/04/2024' in row 1.*--date-format",
            {"date_format": "%d/%m/%Y"},
        ),
    ],
    ids=["cp1252", "utf-16", "dates"],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, message, fix, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        predictions(tmp_path / "a.csv")
    close(predictions(tmp_path / "a.csv", **fix), predictions(TABLE))


def test_a_file_without_a_header_takes_names(tmp_path):
    (tmp_path / "a.csv").write_text(csv(header=False))
    close(predictions(tmp_path / "a.csv", names=list(TABLE)), predictions(TABLE))


def test_a_word_among_numbers_is_named(tmp_path):
    (tmp_path / "a.csv").write_text(
        csv(TABLE.assign(a=TABLE.a.astype(object).mask(TABLE.index == 6, "broken")))
    )
    with pytest.raises(ValueError, match=r"'a' should hold numbers, but row 7 has 'broken'.*--missing"):
        predictions(tmp_path / "a.csv")
    close(
        predictions(tmp_path / "a.csv", missing="broken"),
        predictions(TABLE.assign(a=TABLE.a.mask(TABLE.index == 6))),
    )


@pytest.mark.parametrize(("delimiter", "number"), [(";", "1.234"), (";", "1,234"), (",", '"1,234"')])
def test_a_mark_that_may_be_decimal_or_thousands_is_not_guessed(delimiter, number, tmp_path):
    rows = ["id t x won", f"1 1 {number} 1", "2 1 500 0", "3 1 2 0"]
    (tmp_path / "a.csv").write_text("\n".join(rows).replace(" ", delimiter))
    with pytest.raises(ValueError, match=r"'x' has ambiguous numbers.*row 1.*--decimal"):
        predictions(tmp_path / "a.csv")
    thousands = predictions(tmp_path / "a.csv", decimal="," if "." in number else ".")
    assert thousands[0] > thousands[1] > thousands[2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b"id,t,won\n", "no rows"),
        ("a.csv", b"id,t,won\n1,1,1\n2,1,0,7,8\n", "Cannot read"),
        ("a.csv", b"id,t,won,won\n1,1,1,0\n", "2 columns called 'won'"),
        ("a.csv", b"1 1 0.5\n1 2 0.7\n", "'column1', 'column2', 'column3'"),
        ("a.parquet", b"PAR1 and no more", "Cannot read"),
        ("a.xlsx", b"PK", "damaged"),
        ("a.csv.zip", b"PK", "Unpack it"),
        ("a.jsonl", b'{"id": 1, "t"', "Cannot read"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:99], "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_a_clear_error(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        predictions(tmp_path / name)
