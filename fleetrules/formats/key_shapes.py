"""What keys, tokens and passwords look like: one row for each kind, to be hidden wherever it shows.

Where a pattern has a group, only that part is the secret. An agent's output can be huge, so each
pattern begins with a fixed character, which lets the search skip ahead, and takes linear time.
"""

import re

_PLAIN = "[A-Za-z0-9]"
_BASE64 = "[A-Za-z0-9+/=]"
_STRIPE = f"(?:live|test|prod)_{_PLAIN}{{16,}}"
_DOTTED = r"(?:\.[\w-]++)*+"
# `sk-` must begin a word. It also does so right after a JSON escape, URL escape or colour code.
_STARTS_A_WORD = (
    r"(?:(?<![A-Za-z0-9]sk-)|(?<=\\[bfnrt]sk-)|(?<=\\u[0-9a-fA-F]{4}sk-)|(?<=%[0-9A-Fa-f]{2}sk-)"
    r"|(?<=\[msk-)|(?<=[\[;]\dmsk-)|(?<=[\[;]\d\dmsk-)|(?<=[\[;]\d\d\dmsk-))"
)
PRIVATE_KEY_HEADING = "-----BEGIN[A-Z0-9 ]{1,30}PRIVATE KEY(?: BLOCK)?-----"
# Up to its last line, without leaving a JSON string. If it is cut short, as far as its data goes.
_PRIVATE_KEY_BODY = (
    rf'(?=(?:(?!-----)[^"]){{0,200}}?{_BASE64}{{32}})'
    r'(?:(?:[^"-]++|-(?!----))*+-----END[A-Z0-9 ]{1,50}-----'
    rf"|(?:(?:\s|\\++[nr])*+{_BASE64}{{16,}}+)++)"
)

SHAPES = {
    "GitHub App": rf"ghs_\d++_[\w-]++{_DOTTED}",
    "GitHub": rf"gh[pousr]_{_PLAIN}{{16,}}|github_pat_\w{{16,}}",
    "GitLab": rf"gl(?:pat|dt|rtr?|cbt|ptt|ft|imt|agent|oas|soat|ffct|wt)-[\w-]{{20,}}{_DOTTED}",
    "Google key": r"AIza[\w-]{30,}|AQ\.Ab[\w-]{30,}",
    "Google OAuth": r"ya29\.[\w.-]{20,}|1//0[\w-]{30,}|GOCSPX-[\w-]{20,}",
    "AWS key id": "A[KS]IA[A-Z0-9]{16}",
    "AWS secret key, which only its name gives away": "|".join(
        rf"""{name}[\s\\"':=]{{1,9}}({_BASE64}{{40,}})"""
        for name in ("_access_key", "_ACCESS_KEY", "AccessKey")
    ),
    "AWS session": rf"IQoJb3JpZ2lu{_BASE64}{{40,}}|FwoGZXIvYXdz{_BASE64}{{40,}}",
    "AWS Bedrock": rf"ABSK{_BASE64}{{40,}}|bedrock-api-key-{_BASE64}{{40,}}",
    "Anthropic, OpenAI, OpenRouter, DeepSeek and others": rf"sk-{_STARTS_A_WORD}[\w-]{{20,}}",
    "xAI": rf"xai-{_PLAIN}{{30,}}",
    "Groq": rf"gsk_{_PLAIN}{{30,}}",
    "Hugging Face": rf"hf_(?:oauth_)?{_PLAIN}{{30,}}{_DOTTED}",
    "Cerebras": rf"csk-{_PLAIN}{{30,}}",
    "Perplexity": rf"pplx-{_PLAIN}{{30,}}",
    "Slack": r"xox(?:e\.xox)?[abcdeprs]-[\w%-]{16,}|xapp-\d-[\w-]{16,}",
    "Slack webhook": r"hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{20,}",
    "npm": rf"npm_{_PLAIN}{{30,}}",
    "PyPI": r"pypi-AgE[\w-]{40,}",
    "Stripe": rf"sk_{_STRIPE}|rk_{_STRIPE}|whsec_{_BASE64}{{24,}}",
    "JWT": r"eyJ(?:(?!eyJ)[\w-]){8,}+\.[\w-]{8,}+\.[\w-]*+",
    "Private key": PRIVATE_KEY_HEADING + _PRIVATE_KEY_BODY,
    "A login inside an address": r'://([^\s/@":]{0,99}:[^\s/@"]{1,300}|\w{20,300})@',
}
KEY_SHAPED = re.compile("|".join(SHAPES.values()), re.ASCII)


def secret_span(found: re.Match[str]) -> tuple[int, int]:
    return found.span(found.lastindex or 0)
