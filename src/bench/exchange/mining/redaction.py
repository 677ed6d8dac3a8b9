"""Taking secrets out of typed text. No rule finds them all, so the user is asked to read the result."""

import re

MARK = "[REDACTED]"
PASSWORD = r"(?i:pass(?:word|wd|phrase)|(?<=[_-])pass\b|pwd|密码)"
NAME = rf"(?:{PASSWORD}|(?i:(?<![a-z])key|(?:api|access|secret|private|auth)key|token(?!s|i[sz])|secret|密钥))"
IS = r"[\w.-]{0,20}['\"]?(?:: ?(?:str|string))?[ \t]{0,40}(?:=>|:=|[:=\uff1a])[ \t]{0,40}"
WORDLIKE = r"[^\s'\"`&(<,;\uff0c]"
MIXED = rf"(?={WORDLIKE}{{0,200}}\d)(?={WORDLIKE}{{0,200}}[A-Za-z]){WORDLIKE}{{7,}}+(?![(])"
NOT_SECRET = r"(?!\$\{|\$[A-Z_]+\b|(?:str|string|None|null|true|false)\b)"
# In each pattern, the named group goes; without one, the whole match does.
PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?:.*?-----END [A-Z ]{0,50}-----|.*)",
        r"\b(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|AIza|ya29\.)[\w.-]{9,}\w",
        r"\b(?:npm_|hf_|dop_v1_|shpat_)[A-Za-z0-9]{20,}|\bSG\.[\w-]{16,}\.[\w-]{16,}|\b(?:AKIA|ASIA)[0-9A-Z]{16}",
        r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<path>[\w/-]+)",
        r"://(?:[^\s/:@]{0,100}:(?!\d+/)(?P<password>\S{1,200})|(?P<token>[\w-]{16,}))@",
        r"(?i:authorization\W{1,4}(?:bearer|basic|token) |cookie: )(?P<header>[^\n'\"]+?(?=[\n'\"]|(?<!;) |$))",
        r"\bBearer (?P<token>(?=[\w.~+/=-]*\d)[\w.~+/=-]{8,})",
        r"\bcurl\b[^\n]{0,300}?\s(?:-u|--user)[ =]['\"]?[^\s:]{1,100}:(?P<password>[^\s'\"]+)",
        r"(?:\b(?:mysql\b[^\n]{0,100}? -p|(?:login\b[^\n]{0,100}?|sshpass) -p |redis-cli\b[^\n]{0,100}? -a )"
        r"|--password )['\"]?(?P<password>[^\s'\"]+)",
        rf"(?:{PASSWORD}|(?i:secret|token(?!s|i[sz])|(?:api|access|auth)[_-]?key)){IS}(['\"]){NOT_SECRET}"
        r"(?P<quoted>[^'\"\n]{4,200})\1",
        rf"<{NAME}>(?P<element>[^<\n]{{4,200}})</",
        # Unquoted, `token = lexer.next()` is code and `password: must be long` is prose. A setting stands alone.
        rf"(?m)(?:{PASSWORD}|SECRET|TOKEN){IS}{NOT_SECRET}(?P<alone>{WORDLIKE}{{4,}}+)(?=[&\n]|$)",
        rf"\b[A-Z_]{{0,40}}(?:API_KEY|TOKEN|SECRET|PASS|PASSWORD|PASSWD|PWD)={NOT_SECRET}(?P<variable>[^\s'\"]+)",
        rf"{NAME}(?:{IS}| |是 ?|(?: [\w'-]{{1,20}}){{0,5}}? (?:is|was):? )[`'\"]?(?P<mixed>{MIXED})",
        rf"{PASSWORD}(?: [\w'-]{{1,20}}){{0,5}}? (?:is|was):? [`'\"]?(?P<words>(?:[A-Z][a-z]+){{2,}})\b",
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
