"""Whether a typed message makes sense to an agent that has seen nothing else. These are rules of thumb."""

import re

from bench.metrics.prose import WORD
from bench.mining.history import Exchange

LONGEST = 20_000  # characters
OPENING = 300  # a message refers back in its first sentences, not in what is pasted below them

ANSWER = re.compile(
    r"\W*(?:(?:yes|yeah|yep|yup|nope|nah|ok|okay|sure|thanks|thank you|thx|lgtm|agreed|sounds good|looks good|please do"
    r"|go ahead|go on|go with|go for it|proceed|continue|carry on|keep going|try again|ja|nein|oui|sí"
    r"|(?:let's |just )?do (?:it|that|both)|(?:option|number) \w|no (?:i|don't|do not|use)"
    r"|the (?:first|second|third|last|other|latter|former)(?: one| option|(?=\W*$)))\b"
    r"|(?:no|non|good|great|perfect|nice|cool|right|correct|both|\d|[abcy])\s*(?:[,!;—-]\s|(?<!\d)\.\s|\W*$)"
    r"|好的|好吧|是的|可以[\u3002\uff0c]|继续|不对|はい|続けて)",
    re.IGNORECASE,
)
RECALL = re.compile(
    r"(?<!if )\byou(?:'ve| have)?(?: just)? "
    r"(?:said|wrote|did|made|suggested|mentioned|proposed|changed|added|described)\b"
    r"|\b(?:(?:as|we) discussed|left off|your (?:last|previous|earlier|suggestion|plan|answer|changes?|proposal))\b"
    r"|\b(?:selected|highlighted) (?:code|text|function|lines?|block)\b|\bthe selection\W*$|刚才",
    re.IGNORECASE,
)
POINTER = re.compile(
    r"\W*(?:(?:please|can you|could you|would you|let's|just|now)\W+)*(?:(?:what|why|how|where) )?(?:[\w']+ )?"
    r"(?:it\b(?! (?:true|worth|mean (?:when|if|for|to|that))\b)(?!(?<=is it) (?:\w+ ){1,3}(?:to|that|if|for)\b)"
    r"|(?:them|this|that|these|those)\b(?!\.\w| (?:repo|repository|project|codebase|app|service|package|branch)\b))",
    re.IGNORECASE,
)
CONTINUATION = re.compile(
    r"^\W*(?:now|also|and|but|then|so|next(?!\.)|actually|wait|hm+|what about|how about|same|one more)\b"
    r"|\b(?:above|earlier|previous|again|as well|instead(?! of)|still|the (?:first|second|other) one|the rest)\b"
    r"|\bthe same(?: (?:for|thing|to|in|with|way)\b|\W*$)|^(?:\S+ ){0,8}(?:it|that|this|them|those|too)\W*$"
    r"|(?<!can )(?<!ould )(?<!do )\byou\b|\byour\b|^\W*(?:sorry|let's|i meant?)\b|\b(?:step|point|item|option) \d"
    r"|\b(?:the (?:first|second|third|last|plan)|all (?:two|three|four|five)|\w+er version|suggestions?|elaborate)\b"
    r"|这个|那个|上面|然后|现在",
    re.IGNORECASE,
)
ABOUT_FILES = re.compile(
    r"(?<![\w@])@[\w./-]+|(?<![\w:/.])[\w.-]{1,60}/[\w./-]{0,200}\.[a-z]{1,4}\b"
    r"|\b(?!(?:node|next|vue|three|react)\.js)\w{1,60}\.(?:py|tsx?|jsx?|go|rs|java|rb|cpp|cs|php|swift|kt|sh|sql|css|md)\b"
    r"|\b(?:this|our|my|the) (?:repo|repository|project|codebase|branch|readme|test suite|failing tests?|build)\b"
    r"|^\W*(?:please |can you )?(?:fix|refactor|rename|implement|add|remove|update|commit|run|bump|migrate)\b",
    re.IGNORECASE,
)
NAMES_OWN_FILE = re.compile(r"(?<!\S)@[\w./-]+|\b(?:this|our) (?:repo|codebase|[\w/-]{1,80}\.[a-z]{1,4}\b)")


def why_not_replayable(exchange: Exchange) -> str | None:
    problem = _why_not_a_turn(exchange)
    if problem:
        return problem
    opening = exchange.text[:OPENING].replace("’", "'")
    words = len(WORD.findall(opening))
    brings_its_subject = bool(re.search(r"\n|`|: \S|\"", exchange.text))
    if ANSWER.match(opening) and (not exchange.opens or (words < 12 and not re.search("[?:]", opening))):
        return "answers to the agent"
    if (
        RECALL.search(opening)
        or (POINTER.match(opening) and not brings_its_subject)
        or (not exchange.opens and CONTINUATION.search(opening.partition("\n")[0]))
    ):
        return "about something earlier"
    fewest_words = 3 if exchange.opens else 5
    return "too short" if words < fewest_words else None


def can_follow(exchange: Exchange) -> bool:
    """Whether it can be a later turn of a script. It may refer back, but not answer a question of the agent's."""
    return not _why_not_a_turn(exchange) and not ANSWER.match(exchange.text)


def _why_not_a_turn(exchange: Exchange) -> str | None:
    if not exchange.is_whole:
        return "with an image or lost paste"
    return "too long" if len(exchange.text) > LONGEST else None


def needs_repository(exchange: Exchange) -> bool:
    """Decide by the tools that the agent used at the time or, without a transcript, by the wording."""
    if exchange.used_files is None:
        return bool(ABOUT_FILES.search(exchange.text[: 4 * OPENING]))
    return exchange.used_files or bool(NAMES_OWN_FILE.search(exchange.text))
