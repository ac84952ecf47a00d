import pytest

from icl.errors import UserError
from icl.prompting.words import english_words


def test_an_edited_list_is_read_again_and_an_unchanged_one_is_not(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("zebra\n")
    assert english_words(str(path)) is english_words(str(path))
    path.write_text("yak\nox\n")
    assert english_words(str(path)) == ("ox", "yak")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "words.txt").write_bytes("café\r\nox\r\n".encode(encoding))
    assert english_words(str(tmp_path / "words.txt")) == ("café", "ox")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\xef\xbb\xbfK\xf6ln", "Save it as UTF-8.$"), (b"the\n", "no words"), (None, "no file")],
)
def test_an_unusable_list_names_its_setting(tmp_path, content, message):
    if content:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(UserError, match=f"perturbation.words.*{message}"):
        english_words(str(tmp_path / "words.txt"))
