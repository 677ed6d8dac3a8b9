"""Taking secrets out of typed text. No rule finds them all, so the user is asked to read the result."""

import re

MARK = "[REDACTED]"
NAME = r"(?i:(?:api|access|secret|private|account|auth)[ _-]?key|_key|token|secret|pass(?:word|wd|phrase)|_pass|pwd)"
WORDLIKE = r"[^\s'\"`&(]"
# In each pattern, the group named `secret` goes; without one, the whole match does.
PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?:.*?-----END [A-Z ]{0,50}-----|.*)",
        r"\b(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|AIza|ya29\.|pypi-)[\w.-]{9,}\w",
        r"\b(?:npm_|hf_|dop_v1_|shpat_)[A-Za-z0-9]{20,}|\bSG\.[\w-]{16,}\.[\w-]{16,}|\b(?:AKIA|ASIA)[0-9A-Z]{16}",
        r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)",
        r"://[^\s/:@]{0,100}:(?P<secret>[^\s/]{1,200})@",
        r"(?i:authorization\W{1,4}(?:bearer|basic|token) |cookie: )(?P<secret>[^\n'\"]+?(?=[\n'\"]|(?<!;) |$))",
        r"\bBearer (?P<secret>(?=[\w.~+/=-]*\d)[\w.~+/=-]{8,})",
        r"(?:\s-u|--user)[ =]['\"]?[^\s:]{1,100}:(?P<secret>[^\s'\"]+)|\bmysql\b[^\n]{0,100}? -p(?P<also>\S+)",
        rf"{NAME}\w{{0,9}}['\"]? ?[:=] ?(['\"])(?P<secret>[^'\"\n$]{{4,}})\1",
        # Unquoted, `token = lexer.next()` and `password: string` are code. A variable in capitals is a setting.
        r"\b[A-Z_]{0,40}(?:KEY|TOKEN|SECRET|PASS|PASSWORD|PASSWD|PWD)=(?P<secret>[^\s'\"$][^\s'\"]*)",
        r"(?i:pass(?:word|wd|phrase))(?:=|: ?)(?P<secret>(?!str\b|string\b|None\b|null\b)[^\s'\"$&(\[]{4,}+(?![(\[]))",
        rf"{NAME}(?: ?[:=] ?| is | was | )[`'\"]?"
        rf"(?P<secret>(?={WORDLIKE}{{0,200}}\d)(?=\S{{0,200}}[A-Za-z]){WORDLIKE}{{7,}}+(?!\())",
    )
]
TOKEN = re.compile(r"[A-Za-z0-9+/_-]{32,}={0,2}")


def redact(text: str) -> tuple[str, int]:
    """The text without its secrets, and how many there were."""
    before = text.count(MARK)
    for pattern in PATTERNS:
        text = pattern.sub(_masked, text)
    text = TOKEN.sub(lambda token: MARK if _looks_random(token[0]) else token[0], text)
    return text, text.count(MARK) - before


def _masked(match: re.Match[str]) -> str:
    start, end = match.span(next((name for name, found in match.groupdict().items() if found), 0))
    return match.string[match.start() : start] + MARK + match.string[end : match.end()]


def _looks_random(token: str) -> bool:
    """Names and paths change between letter cases and digits far less often. Commit hashes have one case."""
    changes = len(re.findall(r"[a-z][A-Z]|[A-Z][A-Z][a-z]|[A-Za-z]\d|\d[A-Za-z]", token))
    return token not in (token.lower(), token.upper()) and changes > len(token) / 6
