import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.instructions import markdown


def without(text, name):
    return markdown.cut(text, markdown.named_sections(text, name))[0]


@pytest.mark.parametrize(
    ("text", "name", "kept"),
    [
        ("# A\na\n## B\nb\n### C\nc\n## D\nd\n", "B", "# A\na\n## D\nd\n"),
        ("A\n=\na\n\nB\n-\nb\n\nC\n-\nc", "b", "A\n=\na\n\nC\n-\nc"),
        ("# A\n~~~~\n# B\n~~~~\n# B\nb\n", "B", "# A\n~~~~\n# B\n~~~~\n"),
        ("---\nB: x\n---\n# A\n# B\nb\n", "B", "---\nB: x\n---\n# A\n"),
        ("# 🎯 **Use** `uv`:\nx\n# C++\ny\n# C\nz\n", "use uv", "# C++\ny\n# C\nz\n"),
        ("# C++\ny\n# C\nz\n", "## C", "# C++\ny\n"),
        ("# 代码风格\nx\n# 测试\ny\n", "代码风格", "# 测试\ny\n"),
        ("<tone>\nx\n</tone>\n<rest>\ny\n</rest>\n", "tone", "<rest>\ny\n</rest>\n"),
        ("<all>\n## A\na\n## B\nb\n</all>\nafter\n", "B", "<all>\n## A\na\n</all>\nafter\n"),
        ("## A\na\n<box>\n## B\nb\n</box>\n", "A", "<box>\n## B\nb\n</box>\n"),
        ("# A\n## Notes\nx\n# B\n## Notes\ny\n", "B > Notes", "# A\n## Notes\nx\n# B\n"),
        ("## A\na\n\n<p align=center>logo</p>\n## B\nb\n", "A", "## B\nb\n"),
        ("## A\n<br>\n##B\nb\n", "A", "##B\nb\n"),
        ("## A\n<!--\n## Old\n-->\na\n## B\n", "A", "## B\n"),
        ("<tone>Be short.</tone>\n<rest>One\ntwo</rest>\n", "tone", "<rest>One\ntwo</rest>\n"),
        ("<tone>Be short.</tone>\n<rest>One\ntwo</rest>\n", "rest", "<tone>Be short.</tone>\n"),
        ("# 🎯\nx\n# 🔥\ny\n", "🔥", "# 🎯\nx\n"),
    ],
)
def test_a_section_goes_whole_and_nothing_else_changes(text, name, kept):
    assert without(text, name) == kept


def test_imports_are_found_outside_code_and_comments():
    text = (
        "@a.md, **@b.md** @c\\ d.md#part me@e.md `@f.md` @~/g.md.\n\n```\n@h.md\n```\n\n<!-- @i.md -->\n\n- @j_k_l.md"
    )
    assert markdown.imports(text) == ["a.md", "b.md", "c\\ d.md", "~/g.md", "j_k_l.md"]


LINES = st.sampled_from(
    ["# A", "## B", "### A", "B", "===", "---", "```", "~~~", "<t>", "</t>", "", "- x", "> # A", "\f"]
)


@given(st.lists(LINES, max_size=25).map("\n".join))
def test_cutting_only_ever_moves_whole_lines(text):
    for section in markdown.sections(text):
        kept, gone = markdown.cut(text, [section])
        start = len("\n".join(text.split("\n")[: section.start])) + bool(section.start)
        assert gone
        assert kept[:start] + gone + kept[start:] == text
