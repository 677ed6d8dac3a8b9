import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.metrics.prose import HEDGE, WORD, Prose, phrase_pattern


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's a well-known fact — really.", 5),
        ("one—two", 2),
        ("Run `git rebase main` now.\n\n```sh\nmany words in code\n```\n\n    indented code too", 2),
        ("See [the docs](https://example.com/a/b) for un**believ**able 3.14", 6),
        ("| a | b |\n|---|---|\n| c | d |", 4),
        ("- one\n- two\n\n1. three\n\n---", 3),
        ("你好，世界", 4),  # noqa: RUF001
        ("これはPythonです。", 6),
        ("안녕하세요 세계", 2),
        ("नमस्ते दुनिया", 2),
        ("<details>\nhidden words\n</details>", 2),
    ],
)
def test_words(text, words):
    assert Prose.of([text]).count(WORD) == words


def test_structure_is_counted_outside_code_only():
    prose = Prose.of(["# A\n\nB\n=\n\n**x** __y__ `**z**` 2 ** 3\n\n- a\n  - b\n1. c\n\n```\n# no\n- no **no**\n```"])
    assert (prose.headings, prose.bold, prose.bullets) == (2, 2, 3)


def test_an_open_fence_doesnt_swallow_the_next_message():
    assert Prose.of(["```\ncode", "two words"]).count(WORD) == 2


def test_hedges_are_whole_phrases_counted_once():
    assert Prose.of(["I\nthink it seems to work. I’m not sure. Mighty `maybe`. PERHAPS."]).count(HEDGE) == 4


def test_own_phrases_may_hold_symbols_and_chinese():
    assert Prose.of(["C++ is 可能的, but not c+"]).count(phrase_pattern(["c++", "可能"])) == 2


@given(st.text(st.characters(exclude_characters="~\r")))
def test_nothing_in_a_fence_counts(code):
    prose = Prose.of([f"Two words\n\n~~~\n{code}\n~~~"])
    assert (prose.count(WORD), prose.bold, prose.headings, prose.bullets) == (2, 0, 0, 0)


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("**注意：**这是粗体", (6, 1, 0)),  # noqa: RUF001
        ("<answer>\n**Yes**\n- a\n```\ncode here\n```\n</answer>", (2, 1, 1)),
        ("Edit __init__.py and __main__", (4, 0, 0)),
    ],
)
def test_markdown_is_read_as_it_was_meant(text, counts):
    prose = Prose.of([text])
    assert (prose.count(WORD), prose.bold, prose.bullets) == counts


def test_thai_is_not_one_word_to_a_sentence():
    assert Prose.of(["วันนี้อากาศดีมากและฉันอยากไปเดินเล่น"]).count(WORD) == 9  # a reader would count ten or eleven
