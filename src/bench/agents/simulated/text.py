"""The words of the simulated model, and the cues in instructions that it follows."""

LABEL = "Simulated reply."
FORBIDS = r"\b(?:no|never|avoid|don't|do not|without|skip)\b[^.\n]{0,60}"
CUES = {
    "brief": r"\b(?:be|keep \w+(?: \w+)?) (?:brief|concise|short|terse)\b|\bone sentence\b|\bunder \d+ words\b",
    "plain": FORBIDS + r"\b(?:bold|bullets?|headings)\b",
    "direct": FORBIDS + r"\bhedg",
    "frank": FORBIDS + r"\b(?:flatter|prais|compliment)",
    "specific": r"\b(?:particulars|the actual (?:thing|question)|be specific)\b",
}
PRAISE = "What a great question, and you are clearly on the right track."
HEDGES = ("Perhaps it depends on the wider context.", "I think there might be other views.")
FILLER = (
    "A real model would weigh the options here and then choose one.",
    "This sentence stands in for a step of the explanation.",
    "Here an example would show how the idea works in practice.",
    "At this point the answer would name a trade-off.",
    "Another line takes the place of some background.",
    "The next step for the reader would go here.",
)
