"""What a credential looks like.

Every pattern is valid both in `re` and in Polars, so there is no look-around. Each has exactly one group:
the text before the secret, which is kept. No match takes in a closing quote, so masked JSON stays JSON.
"""

# Much log text is JSON, where the letters of an escape such as \n are not part of the word that follows.
ESCAPE = r"\\[nrtbf]|\\u[0-9a-fA-F]{4}"
_WORD_START = rf"(^|{ESCAPE}|[^A-Za-z0-9])"
_SECRET_NAME = (
    r"(?i:api[_-]?key|secret(?:[_-]?access)?(?:[_-]?key)?|(?:private|account|subscription)[_-]?key"
    r"|pass(?:word|wd|phrase)|(?:access|auth|api|refresh|session|security|bot|bearer)[_-]?token|密码|密钥)"
)
_QUOTE = r"""\\*["']"""

CREDENTIALS = (
    # A private key's body, whether or not the log cut it short.
    r"()-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s:,]|\\+[nr/]|-[A-Za-z0-9])*(?:-----END [A-Z ]*-----)?",
    # Keys that name their issuer.
    _WORD_START + r"(?:sk-|[sr]k_(?:live|test)_|whsec_|gsk_|xai-|pplx-|lsv2_|tvly-|glpat-)[A-Za-z0-9_-]{16,}",
    _WORD_START + r"(?:(?:gh[pousr]|hf|npm|r8)_[A-Za-z0-9]{20,}|github_pat_[A-Za-z0-9_]{20,})",
    _WORD_START + r"(?:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30,}|ya29\.[A-Za-z0-9_.-]{20,})",
    _WORD_START + r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    r"(hooks\.slack\.com/services/)[A-Za-z0-9/]{20,}",
    _WORD_START + r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{2,}\.[A-Za-z0-9_-]*",
    # Headers. Outside one, a digit or its length tells a token from the word after "bearer".
    rf"((?i:authorization)(?:{_QUOTE})? *[:=] *(?:{_QUOTE})?(?i:bearer|basic|token) +)[A-Za-z0-9._~+/=-]{{4,}}",
    r"((?i:bearer) +)(?:[A-Za-z0-9._~+/=-]{20,}|[A-Za-z._~+/=-]*[0-9][A-Za-z0-9._~+/=-]{5,})",
    # The password in a URL, with its `@` so that what is left cannot pass for an e-mail address.
    r"""(://[^\s:/@"'\\]*:)[^\s/@"'\\]+@""",
    # Values that their name gives away, quoted and bare.
    rf"""({_SECRET_NAME}(?:{_QUOTE})? *[:=：] *{_QUOTE})[^"'\\\n]+""",
    rf"""({_SECRET_NAME} *[:=：] *)[^\s"'\\,;&<>(){{}}\[\]，。=]{{6,}}=*""",
    rf"((?i:token|signature|[?&]key|[?&]sig)(?:{_QUOTE} *: *{_QUOTE}|=(?:{_QUOTE})?))[A-Za-z0-9._~+/=%-]{{20,}}",
)
