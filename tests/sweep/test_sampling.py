"""Repeats: a second asking, and the seeds of a model that samples."""

from icl.storage.search import find_records
from tests.scripted import ASKED, run


def test_a_second_asking_puts_the_same_prompts_past_the_cache_and_is_cached_itself(tmp_path):
    run(tmp_path, "k=0", "limit=4")
    first = sorted(ASKED)
    run(tmp_path, "k=0", "limit=4", "asking=1")
    assert sorted(ASKED) == first
    abouts = [record.about for record in find_records(tmp_path)]
    assert len({about.cell_id for about in abouts}) == len({about.sources for about in abouts}) == 2
    assert {about.settings.get("asking") for about in abouts} == {None, 1}
    run(tmp_path, "k=0", "limit=4", "asking=1", f"output_dir={tmp_path / 'other'}")
    assert ASKED == []
