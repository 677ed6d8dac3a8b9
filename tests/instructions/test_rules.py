import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.instructions.markdown import has_open_fence
from bench.instructions.rules import Outline

FILE = """\
---
description: front matter
---
<!-- a comment -->
Style
=====

Prose that is wrapped over
two lines. It stays whole.

When you commit:
1. Sign it.
2. Keep it small.
   - Under 300 lines.

Here's an example for rule 1:

~~~~ bash
# not a heading
git commit -S
~~~~

<tone>
Be frank.
Be kind.
</tone>

## More
@docs/more.md
"""


def texts(text):
    return [rule.text for rule in Outline(text).rules]


def without(text, *words):
    outline = Outline(text)
    return outline.without([rule for rule in outline.rules if any(word in rule.text for word in words)])


def test_what_a_rule_is():
    rules = Outline(FILE).rules

    assert [(rule.heading, rule.lead_in, rule.text.partition("\n")[0]) for rule in rules] == [
        ("Style", "", "Prose that is wrapped over"),
        ("Style", "When you commit:", "Sign it."),
        ("Style", "When you commit:", "Keep it small."),
        ("Style > tone", "", "Be frank."),
        ("Style > tone", "", "Be kind."),
    ]
    assert "git commit -S" in rules[1].text
    assert "Under 300" in rules[2].text


def test_a_frame_goes_with_its_last_rule_and_an_import_stays():
    assert "<tone>\nBe kind.\n</tone>" in without(FILE, "frank")
    assert "tone" not in without(FILE, "frank", "kind")
    assert "When you commit:\n\n2. Keep" in without(FILE, "Sign")  # a list from 2 can't interrupt a paragraph
    assert without(FILE, "").endswith("<!-- a comment -->\nStyle\n=====\n\n## More\n@docs/more.md\n")


def test_line_ends_and_the_byte_order_mark_are_kept():
    assert without("\ufeff# A\r\n\r\n- one  \r\n- two\r\n- three", "two") == "\ufeff# A\r\n\r\n- one  \r\n- three"


def test_a_rule_is_the_same_wherever_it_stands_unless_its_heading_is_all_that_differs():
    def keys(text):
        return [rule.key for rule in Outline(text).rules]

    assert keys("# A\n1. Use\n   tabs") == keys("# B\n\n* Use tabs")
    assert len(set(keys("# Do\n- Use tabs\n# Don't\n- Use tabs"))) == 2


@pytest.mark.parametrize("text", ["- See @docs/git.md first.", "<a>Open here.\n\nClose here.</a>"])
def test_a_rule_that_holds_more_than_itself_is_structural(text):
    assert all(rule.is_structural for rule in Outline(text).rules)
    assert texts(text)


BLOCKS = [
    "# Head {}",
    "Head {}\n----",
    "Do thing {}.",
    "First of {0}.\nSecond of {0}.",
    "wrapped {}\nprose",
    "- a{0}\n- b{0}\n  - nested",
    "Lead {0}:\n1. a{0}\n2. b{0}",
    "Run {}:\n```\n# code\n\n- code\n```",
    "<t{0}>\n- a{0}\n- b{0}\n</t{0}>",
    "> quote {}",
    "<!-- note {} -->",
    "***",
]


@given(st.lists(st.sampled_from(BLOCKS), max_size=9), st.randoms(use_true_random=False))
def test_any_subset_reads_as_exactly_the_kept_rules(blocks, rng):
    text = "\n\n".join(block.format(number) for number, block in enumerate(blocks)) + "\n"
    outline = Outline(text)
    removed = [rule for rule in outline.rules if rng.random() < 0.5]
    subset = outline.without(removed)
    original = iter(outline.lines)

    assert outline.without([]) == text
    assert texts(subset) == [rule.text for rule in outline.rules if rule not in removed]
    assert all(line in original for line in subset.splitlines(keepends=True) if line.strip())
    assert not subset.strip() or not has_open_fence(subset)


@given(st.text("ab-#>`<1.:@ \n\r\t*=/", max_size=60))
def test_any_text_can_be_split(text):
    outline = Outline(text)

    assert outline.without([]) == text
    assert len(outline.without(outline.rules)) <= len(text)


@pytest.mark.parametrize("above", ["Never force-push. For tone:", "**Never force-push**", "## Never force-push"])
def test_an_order_above_a_list_doesnt_go_with_it(above):
    assert without(f"{above}\n\n- Be polite.\n", "polite").strip() == above


def test_citations_of_several_rules():
    outline = Outline("".join(f"{n}. x{n}\n" for n in range(1, 6)) + "6. Unless rules 1 and 3-4 say so.")

    assert [rule.text for rule in outline.cited_by(outline.rules[-1])] == ["x1", "x3", "x4"]
