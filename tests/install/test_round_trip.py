@pytest.mark.parametrize(
    "text", ["{", '{"version": 1}', "[" * 100_000], ids=["cut", "bare", "deep"]
)
def test_a_damaged_journal_is_named_and_no_file_is_changed(home, text):
    home.give("cursor", {"db": {"command": "db-server"}})
    home.install("cursor")
    [journal] = home.root.rglob("journal.json")
    journal.write_text(text)
    before, result = home.files(), home.run("uninstall", "cursor", "--yes")
    assert (result.code, f"{journal}: is damaged" in result.err) == (1, True)
    assert home.files() == before
