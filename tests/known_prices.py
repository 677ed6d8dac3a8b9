"""Claude Code's own list prices. The tests hold both it and `genai-prices` to these."""

DOLLARS_PER_MILLION = {  # input, output, cache read
    "claude-haiku-4-5": (1, 5, 0.1),
    "claude-haiku-5-5": (0.1, 0.5, 0.01),
    "claude-sonnet-4-5": (3, 15, 0.3),
    "claude-sonnet-4-6": (3, 15, 0.3),
    "claude-sonnet-5": (2, 10, 0.2),
    "claude-sonnet-5-5": (2, 10, 0.1),
    "claude-sonnet-5-6": (2, 10, 0.1),
    "claude-opus-4-5": (5, 25, 0.5),
    "claude-opus-4-6": (5, 25, 0.5),
    "claude-opus-4-7": (5, 25, 0.5),
    "claude-opus-4-8": (5, 25, 0.5),
    "claude-opus-5": (5, 25, 0.5),
    "claude-opus-5-5": (4, 20, 0.2),
    "claude-opus-5-6": (4, 20, 0.2),
    "claude-fable-5": (10, 50, 1),
    "claude-fable-5-1": (10, 50, 0.25),
    "claude-fable-5-2": (8, 40, 0.2),
}
LONG_PROMPTS = {"claude-haiku-5-5": (100_000, 5)}  # above so many tokens, a call costs so many times as much
