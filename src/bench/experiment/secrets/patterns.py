"""What keys, tokens and passwords look like. Every such pattern is here, or comes from detect-secrets."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

Span = tuple[int, int]

# These three decide which settings are concealed whole, so changing them changes stored fingerprints.
SECRET_NAME = re.compile(
    r"(?:(?:^|[_-])(?:key|pass|auth|cookie|dsn|pat|headers)|apikey|token|secret|passw(?:or)?d|credentials?)"
    r"(?:$|[_-](?!\d+$))",
    re.IGNORECASE,
)
KEY_SHAPED = re.compile(
    r"\b(?:sk-[\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|xox[abps]-[\w-]{10,}|AKIA[0-9A-Z]{16})"
)
SECRET_VALUE = re.compile(
    rf"{KEY_SHAPED.pattern}|\bBearer [^\s$]{{8,}}|://[^\s/:@]+:[^\s/@$]+@|hooks\.slack\.com/"
    r"|(?i:(?:key|token|secret|password)=[^\s$]{6,})"
)
CREDENTIAL_FILE = re.compile(
    r"\.env(?!\.(example|sample|template)$)(\..*)?|.*\.(env|pem|key|p12)|\.netrc|\.npmrc|id_(rsa|ed25519|ecdsa)"
    r"|\.?(credentials?|secrets?|tokens?|auth)(\.(json|ya?ml|txt|toml))(\..*)?|\.(credentials|secrets|token)"
    r"|\.claude\.json.*|\.ssh|\.aws",
    re.IGNORECASE,
)
KEY_STORES = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".git-credentials", ".pypirc", ".password-store"}

PASSWORD = r"(?i:pass(?:word|wd|phrase)|(?<=[_-])pass\b|pwd|密码)"
NAME = rf"(?:{PASSWORD}|(?i:(?<![a-z])key|(?:api|access|secret|private|auth)key|token(?!s|i[sz])|secret|密钥))"
CLEAR_NAME = rf"(?:{PASSWORD}|(?i:secret|token(?!s|i[sz])|(?:api|access|auth)[_-]?key))"
IS = r"[\w.-]{0,20}['\"]?(?:: ?(?:str|string))?[ \t]{0,40}(?:=>|:=|[:=\uff1a])[ \t]{0,40}"
WORDLIKE = r"[^\s'\"`&(<,;\uff0c]"
SHELL_WORD = r"[^\s'\"`&|;<>()\\]"
MIXED = rf"(?={WORDLIKE}{{0,200}}\d)(?={WORDLIKE}{{0,200}}[A-Za-z]){WORDLIKE}{{7,}}+(?![(])"
NOT_SECRET = r"(?!\$\{|\$[A-Z_]+\b|(?:str|string|None|null|true|false)\b)"

# In each pattern, the named group is the key; without one, the whole match is.
SHAPES = (  # that detect-secrets lacks, or knows only at one length
    r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?:.*?-----END [A-Z ]{0,50}-----|.*)",
    r"\b(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|AIza|ya29\.)[\w.-]{9,}\w",
    r"\b(?:npm_|hf_|dop_v1_|shpat_)[A-Za-z0-9]{20,}|\bSG\.[\w-]{16,}\.[\w-]{16,}",
    r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
)
IN_COMMANDS = (
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<path>[\w/-]+)",
    r"api\.telegram\.org/bot(?P<token>\d+:[\w-]+)",
    r"://(?:[^\s/:@]{0,100}:(?!\d+/)(?P<password>\S{1,200})|(?P<token>[\w-]{16,}))@",
    r"(?i:authorization\W{1,4}(?:bearer|basic|token) |cookie: )(?P<header>[^\n'\"]+?(?=[\n'\"]|(?<!;) |$))",
    r"(?:^|-H ?|--header[ =])\\?['\"]?(?i:[\w-]{0,40}(?:key|token|secret|password|auth|authorization)): ?"
    rf"(?!(?i:bearer|basic|token) )(?P<header>{SHELL_WORD}{{4,}}+)(?=\\?['\"]| -| http|$)",
    r"\bBearer (?P<token>(?=[\w.~+/=-]*\d)[\w.~+/=-]{8,})",
    r"\bcurl\b[^\n]{0,300}?\s(?:-[a-zA-Z]{0,5}u ?|--(?:proxy-)?user[ =])['\"]?[^\s:]{1,100}:(?P<password>[^\s'\"]+)",
    r"(?:\b(?:mysql\b[^\n]{0,100}? -p|(?:login\b[^\n]{0,100}?|sshpass) -p |redis-cli\b[^\n]{0,100}? -a )"
    r"|--password )['\"]?(?P<password>[^\s'\"]+)",
    rf"(?<!\S)--[\w-]{{0,30}}{CLEAR_NAME}[ =]['\"]?(?![-/~.])(?P<option>{SHELL_WORD}{{6,}})",
    rf"[?&][\w-]{{0,30}}{CLEAR_NAME}=(?P<parameter>{SHELL_WORD}{{6,}})",
    rf"{CLEAR_NAME}{IS}(['\"]){NOT_SECRET}(?P<quoted>[^'\"\n]{{4,200}})\1",
    rf"\b[A-Z_]{{0,40}}(?:API_KEY|TOKEN|SECRET|PASS|PASSWORD|PASSWD|PWD)={NOT_SECRET}(?P<variable>[^\s'\"]+)",
)
IN_PROSE = (
    rf"<{NAME}>(?P<element>[^<\n]{{4,200}})</",
    # Unquoted, `token = lexer.next()` is code and `password: must be long` is prose. A setting stands alone.
    rf"(?m)(?:{PASSWORD}|SECRET|TOKEN){IS}{NOT_SECRET}(?P<alone>{WORDLIKE}{{4,}}+)(?=[&\n]|$)",
    rf"{NAME}(?:{IS}| |是 ?|(?: [\w'-]{{1,20}}){{0,5}}? (?:is|was):? )[`'\"]?(?P<mixed>{MIXED})",
    rf"{PASSWORD}(?: [\w'-]{{1,20}}){{0,5}}? (?:is|was):? [`'\"]?(?P<words>(?:[A-Z][a-z]+){{2,}})\b",
)
# `name=value` or `-u name:password`, where a command leaves no doubt that it isn't prose.
ONLY_IN_COMMANDS = (
    rf"{NAME}=(?P<mixed>(?={SHELL_WORD}{{0,99}}\d)(?={SHELL_WORD}{{0,99}}[A-Za-z]){SHELL_WORD}{{8,}})",
    rf"(?<!\S)(?:-u|--user|--auth)[ =]['\"]?(?P<_user>[A-Za-z][\w.@-]*):(?!(?P=_user)\b)(?P<password>{SHELL_WORD}+)",
)
# A variable, a pattern, a path, or a secret that is already concealed.
STANDS_FOR_A_KEY = re.compile(r"[\\'\"]*[$`*<{%/~\[]|.*\$[({]|[\d.]{1,5}\W*$")
RANDOM_IN_PROSE = re.compile(r"[A-Za-z0-9+/_-]{32,}={0,2}")
RANDOM_IN_COMMANDS = re.compile(r"(?<![\w/.+-])[A-Za-z0-9][\w+-]{19,}+={0,2}(?![/.])")
# No key that detect-secrets knows lacks such a stretch.
WORTH_THE_LIBRARY = re.compile(r"(?=[A-Za-z]{0,15}\d)[A-Za-z0-9]{16}|[A-Za-z]{22}|AKC\w{10}|AKIA|ASIA")


def is_secret_name(name: str, within: object = "env") -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return within not in ("mcpServers", "mcp_servers") and bool(SECRET_NAME.search(words))


def is_credential(path: Path) -> bool:
    """Say whether a file is named like one that holds keys, or is a link to one."""
    if not path.is_symlink():
        return bool(CREDENTIAL_FILE.fullmatch(path.name))
    real = path.resolve()
    return any(map(CREDENTIAL_FILE.fullmatch, (path.name, real.name))) or not KEY_STORES.isdisjoint(real.parts)


def keys_by_shape(text: str) -> list[Span]:
    """Find the keys that their shape alone gives away, such as a known prefix."""
    return _merged([*_matches(SHAPES, text), *_known_to_the_library(text)])


def keys_in_command(text: str) -> list[Span]:
    """Find the keys in a shell command, or in a setting's value."""
    spans = [*_matches((*IN_COMMANDS, *ONLY_IN_COMMANDS), text), *_random_words(RANDOM_IN_COMMANDS, text)]
    if re.fullmatch(r"[0-9a-f]{32}", text):  # commits and checksums are longer
        spans.append((0, len(text)))
    spans = [(start, end) for start, end in spans if not STANDS_FOR_A_KEY.match(text[start:end])]
    return _merged([*keys_by_shape(text), *spans])


def keys_in_prose(text: str) -> list[Span]:
    """Find the keys in what a person typed or pasted."""
    spans = [*_matches((*IN_COMMANDS, *IN_PROSE), text), *_random_words(RANDOM_IN_PROSE, text)]
    return _merged([*keys_by_shape(text), *spans])


def around(text: str, spans: list[Span]) -> list[str]:
    """Cut the spans out of a text, and return the pieces before, between and after them."""
    starts = [0, *(end for _, end in spans)]
    ends = [*(start for start, _ in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def _matches(patterns: Iterable[str], text: str) -> Iterator[Span]:
    for pattern in patterns:
        for match in re.finditer(pattern, text):  # compiled on first use, which most commands never come to
            groups = [name for name, value in match.groupdict().items() if value and not name.startswith("_")]
            yield match.span(groups[0] if groups else 0)


def _known_to_the_library(text: str) -> Iterator[Span]:
    if not WORTH_THE_LIBRARY.search(text):
        return
    for pattern in _library_patterns():
        for match in pattern.finditer(text):
            # Its patterns also take in what stands around a key, and only some put the key in a group.
            groups = [match.span(number) for number, group in enumerate(match.groups(), 1) if len(group or "") >= 10]
            start, end = groups[-1] if groups else match.span()
            key = re.compile(r"[^\s'\"=:][^\s'\"]*").search(text, start, end)
            if key is None:
                continue
            character_before = text[max(0, key.start() - 1) : key.start()]
            if not re.search(r"[A-Za-z0-9]$", character_before):  # or it is only the end of a word
                yield key.span()


@cache
def _library_patterns() -> list[re.Pattern[str]]:
    """Load detect-secrets, which takes a fifth of a second. Only its patterns are used, never its online checks."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    # IN_COMMANDS and SHAPES have these, and know where they end.
    left_out = ("Basic Auth Credentials", "Private Key", "Slack Token", "JSON Web Token")
    detectors = [detector for kind, detector in get_mapping_from_secret_type_to_class().items() if kind not in left_out]
    return [pattern for detector in detectors for pattern in getattr(detector, "denylist", ())]


def _random_words(words: re.Pattern[str], text: str) -> Iterator[Span]:
    """Find the words that often switch between letter cases and digits.

    Names and paths switch far less often, and commit hashes have only one case.
    """
    for match in words.finditer(text):
        word = match[0]
        changes = len(re.findall(r"[a-z][A-Z]|[A-Z][A-Z][a-z]|[A-Za-z]\d|\d[A-Za-z]", word))
        threshold = len(word) / 6 if len(word) >= 32 else len(word) / 4
        if word not in (word.lower(), word.upper()) and changes > threshold:
            yield match.span()


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
