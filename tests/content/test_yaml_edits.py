import json
import re
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import write

from bench.content.yaml_edits import blocks, with_item, with_value
from bench.content.yaml_reader import read_document

LAYOUTS = [
    "# 1\na:  # 2\n  b: old  # 3\n  c: |\n    é text\n\n# 4\nlist:\n  - x  # 5\n  - {y: z}\n# 6\n",
    "a: {b: old, c: x}  # 1\nlist: [x, y, ]  # 2",
    "list:\n- k: v\n  l: >\n    folded\na:\n  b:\n  c: 1\n",
    "a: {b: &m old}\nlist: &l\n  - # 1 - x\n    k: &v v\n  - k: *v\n",
    "---\n# 1\na: {}\nlist: []\n",
    '{"a": {"b": "old"},\n "list": ["x"]}',
]


def read(text):
    write({"x.yaml": text})
    return read_document(Path("x.yaml"))[0]


@pytest.mark.parametrize("text", LAYOUTS)
@settings(max_examples=30)
@example(value="null")
@example(value='a: b, "c" #d\n\u2028')
@given(value=st.text(st.characters(exclude_categories=["Cs"], exclude_characters="0123456789")))
def test_an_edit_changes_one_value_and_keeps_every_comment(text, value):
    edited = with_item(with_value(with_value(text, ["a", "b"], value), ["new", "key"], value), ["list"], {"k": value})
    before = read(text)

    assert read(edited) == {
        "a": before["a"] | {"b": value},
        "list": [*before["list"], {"k": value}],
        "new": {"key": value},
    }
    assert re.findall(r"# \d", edited) == re.findall(r"# \d", text)


@given(st.text("ab: #\n-") | st.sampled_from(LAYOUTS))
def test_the_blocks_of_any_text_join_to_it(text):
    assert "".join(part for _, part in blocks(text)) == text


def test_json_stays_json_and_an_anchor_stays():
    assert json.loads(with_value(with_value('{"a": {}}', ["a", "b"], "x-1"), ["n"], "3")) == {"a": {"b": "x-1"}, "n": 3}
    assert read(with_value("a: &m x\nb: *m\n", ["a"], "y")) == {"a": "y", "b": "y"}
    with pytest.raises(ValueError, match="of its own"):
        with_value("a: &m {x: 1}\nb: *m\n", ["b", "y"], "2")
