import pytest

CLEAN = "x1,y1,h1,x2,y2,h2\n10,50,19.5,90,50,19.5\n10,50,20.5,90,50,20.5\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "My rays\n\n" + CLEAN.upper().replace(",", ", ") + ",,,,,\n",
        "h2,h1,x1,y1,x2,y2\n19.5,19.5,10,50,90,50\n20.5,20.5,10,50,90,50\n",
    ],
)
def test_tables_as_spreadsheets_save_them(cli, tmp_path, text):
    (tmp_path / "rays.csv").write_bytes(text.encode())
    assert [line[-1] for line in cli("site", "los", "intersection", "rays.csv").out.splitlines()] == ["d", "1", "0"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "needs a header"),
        (CLEAN.replace("20.5\n", "tall\n"), "line 3: h2 is 'tall'"),
        (CLEAN.replace(".", ","), "more cells than columns"),
        (CLEAN.replace("10,", "9000,"), "outside the service area"),
        ("lat1,lon1,h1,lat2,lon2,h2\n50,8,1,50,8,9\n", "no place on Earth"),
    ],
)
def test_faulty_tables_are_named(cli, tmp_path, text, message):
    (tmp_path / "rays.csv").write_text(text)
    assert message in cli("site", "los", "intersection", "rays.csv", status=2).err


def test_text_stays_text(cli, tmp_path):
    (tmp_path / "rays.csv").write_text("name,x1,y1,h1,x2,y2,h2\n=1+1,-5,50,1,0,50,1\n")
    assert cli("site", "los", "intersection", "rays.csv").out.splitlines()[1] == "'=1+1,-5,50,1,0,50,1,0"
