"""What a credential looks like.

Every pattern is valid both in `re` and in Polars, so there is no look-around. Each has exactly one group:
the text before the secret, which is kept. No match takes in the last closing quote, so masked JSON stays JSON,
once the caller has quoted any marker that stands for a number.

`re` backtracks. To stay linear, a repeat that can fail must not run past the place where another match could begin.
There are no word boundaries, because on text that is not ASCII they put Polars on its slow engine.
"""

# Much log text is JSON, where the letters of an escape such as \n are not part of the word that follows.
ESCAPE = r"\\[nrtbf]|\\u[0-9a-fA-F]{4}"
QUOTE = r"""\\*["']"""
BLANKS = r"(?:[ \t\r\n]|\\+[nrt])*"
_WORD_START = rf"(^|{ESCAPE}|[^A-Za-z0-9])"
# A quote that cannot be the end of the JSON string that it is in.
_INNER_QUOTE = r"""(?:(?:\\\\)*\\"|\\*')"""

# Not SWE-bench's `FAIL_TO_PASS`, which is a list of tests.
_PASSWORD_VARIABLE = r"(?:[A-NP-Z0-9]|[A-SU-Z]O)_(?:PASS|PWD?)"
_SECRET_NAME = (
    rf"(?:{_PASSWORD_VARIABLE}|(?i:(?:api|access|private|account|subscription|signing|encryption|master|license|openai|anthropic)[_-]?key"
    r"|(?:api|access|secret) key|secret(?:[_-]?key)?|pass(?:word|wd|phrase)"
    r"|(?:db|database|sql|pg|postgres|redis|mongo|smtp|mail|ftp|ssh|proxy|admin|root|user)[_-]?(?:pass|pwd)"
    r"|(?:access|auth|api|refresh|session|security|bot|bearer|private)[_-]?token|密码|密钥))"
)
_HEADER_NAME = rf"(?:^|{ESCAPE}|[^A-Za-z0-9_]|(?i:http_|set_?|proxy_?))(?i:authorization|cookie)"
NAME_OF_A_SECRET = rf"(?:{_SECRET_NAME}|{_HEADER_NAME})"
# These name ids, settings and counts too, so the value has to look random.
_DOUBTFUL_NAME = r"(?:(?i:token|credentials?)|[A-Z0-9]_(?:KEY|AUTH|PAT)[0-9]?|(?i:x-[a-z]{2,12}-key))"

# From the end of a name to its value, where each is a field of its own, as in OTLP, Jaeger, HAR and Kubernetes.
_FIELD = rf"""{QUOTE}[A-Za-z_]+{QUOTE}: ?(?:{QUOTE}[^"'\\\n]*{QUOTE}|[a-z0-9.]+),{BLANKS}"""
_TYPED = rf"\{{{BLANKS}{QUOTE}(?:string|int|bytes)_?[Vv]alue{QUOTE}: ?"
_TO_VALUE_FIELD = rf"{QUOTE},{BLANKS}(?:{_FIELD}){{0,6}}{QUOTE}[Vv]alue{QUOTE} ?: ?"
_TO_YAML_VALUE = r"(?:\r?\n|\\+n) +value: "
TO_PAIRED_VALUE = rf"(?:{_TO_VALUE_FIELD}(?:{_TYPED})?|(?:{QUOTE})?{_TO_YAML_VALUE})"
_TO_VALUE = rf"(?:(?:{QUOTE})? *(?:[:=：]|=>) *|{TO_PAIRED_VALUE})"
_OTLP_ARRAY = rf"\{{{BLANKS}{QUOTE}array_?[Vv]alue{QUOTE}: ?\{{{BLANKS}{QUOTE}values{QUOTE}: ?"
_TO_FIRST_ITEM = rf"{_TO_VALUE}(?:{_OTLP_ARRAY})?\[{BLANKS}(?:{_TYPED})?"
_TO_NEXT_ITEM = rf"{BLANKS}(?:,{BLANKS}|\}},{BLANKS}{_TYPED})"

_JSON_TEXT = r'(?:[^"\\\n]|\\.)+'
_INNER_JSON_TEXT = r'(?:[^"\\\n]|\\[^"\\\n]|\\\\(?:\\.|[^"\\\n]))+'
_QUOTED_CHARACTER = r"""(?:[^"'\\\n]|\\+[^"'\\nr\n]|'[A-Za-z0-9])"""
# Not what follows a string in JSON, where the quote after "Password: " closes a string instead of opening one.
_NOT_AFTER_A_STRING = r"""(?:[^"'\\\s,:}\]]|\\+u)"""
QUOTED_TEXT = rf"{_NOT_AFTER_A_STRING}{_QUOTED_CHARACTER}*"
_TOKEN_CHARACTER = r"[A-Za-z0-9._~+/=%-]"
_LETTERS_AND_DIGITS = r"(?:[0-9][0-9-]*[A-Za-z]|[A-Za-z][A-Za-z_+/-]*[0-9])"
_RANDOM = rf"(?:{_LETTERS_AND_DIGITS}{_TOKEN_CHARACTER}{{8}}|[A-Za-z0-9]{{32}}){_TOKEN_CHARACTER}*"
# Not a path, a variable, a placeholder or the next option.
_SHELL_WORD = r"""[^\s"'\\/~$<\[{(=,:;|&)}\]`-][^\s"'\\`]*"""

_OPTION = rf"--(?:[a-z]{{3,12}}-|db-)?(?:{_SECRET_NAME}|pass|pwd|token)"
_USER_OPTION = rf"""(?:[ \t"']|{ESCAPE})(?:-[A-Za-z]{{0,4}}u|-U|--(?:proxy-)?user)"""
_TO_ARGUMENT = rf"(?: +|=|{QUOTE},{BLANKS})"
# Short numbers are left, as in `docker run -u 1000:1000`.
_USER = r"(?:[0-9]{0,5}[A-Za-z$]|[0-9]{6})[A-Za-z0-9._@+/{}-]*:"
_SCHEME = r"(?i:bearer|basic|token|api-?key|negotiate|ntlm)"
_TO_HEADER_VALUE = rf"(?:{_TO_VALUE}\[?(?:{QUOTE})?)"
# As in `[["x-api-key", "..."]]`. A list of field names looks the same, so the value's shape has to agree.
_TO_SECOND_OF_PAIR = rf"{QUOTE},{BLANKS}b?{QUOTE}"

_BY_SHAPE = (
    # A private key's body, whether or not the log cut it short.
    r"()-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
    r"""(?:(?:Version|Comment|Charset): [^"\\\n]*|[A-Za-z0-9+/=\s:,]|\\+[nr/]|-[A-Za-z0-9])*"""
    r"(?:-----END [A-Z ]*-----)?",
    # Keys that name their issuer.
    _WORD_START + r"(?:(?:sk-|[sr]k_(?:live|test)_|whsec_|gsk_|xai-|pplx-|lsv2_|tvly-|glpat-)[A-Za-z0-9_-]{16,}"
    r"|(?:gh[pousr]|hf|npm|r8)_[A-Za-z0-9]{20,}|github_pat_[A-Za-z0-9_]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30,}|ya29\.[A-Za-z0-9_.-]{20,}|xox[abeprs]-[A-Za-z0-9-]{10,}"
    r"|eyJ[A-Za-z0-9]{8,}(?:[_-][A-Za-z0-9]*){0,8}\.[A-Za-z0-9_-]{2,}\.[A-Za-z0-9_-]*)",
    r"(hooks\.slack\.com/services/)[A-Za-z0-9/]{20,}",
    # The password in a URL, with its last `@` so that what is left cannot pass for an e-mail address.
    r"""(://[^\s:/"'\\]*:)[^\s/"'\\]+@""",
)
_BY_NAME = (
    # Lists that their name gives away, in JSON and in any other quotes. One marker stands for all the items.
    rf'({NAME_OF_A_SECRET}{_TO_FIRST_ITEM}"){_NOT_AFTER_A_STRING}(?:{_JSON_TEXT})?(?:"{_TO_NEXT_ITEM}"{_JSON_TEXT})*',
    rf"({NAME_OF_A_SECRET}{_TO_FIRST_ITEM}b?{_INNER_QUOTE}){QUOTED_TEXT}"
    rf"(?:{_INNER_QUOTE}{_TO_NEXT_ITEM}b?{_INNER_QUOTE}{QUOTED_TEXT})*",
    # Single values that their name gives away: in JSON, in JSON within JSON, in other quotes, as numbers, and bare.
    rf'({NAME_OF_A_SECRET}" *: *"){_JSON_TEXT}',
    rf'({NAME_OF_A_SECRET}\\" *: *\\"){_INNER_JSON_TEXT}',
    rf'((?:{NAME_OF_A_SECRET}{_TO_VALUE}b?|{_OPTION}{_TO_ARGUMENT})(?:{_INNER_QUOTE}[,:}}\] ]*|")'
    rf"|{_USER_OPTION}{_TO_ARGUMENT}{QUOTE}{_USER}){QUOTED_TEXT}",
    rf"((?:{_SECRET_NAME}|(?i:pwd))(?:{QUOTE} *: *|{_TO_VALUE_FIELD}(?:{_TYPED})?))"
    r"-?[0-9]{3,}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?",
    # In a connection string only a semicolon ends the password.
    r"""((?:;(?i:pwd|password)|; (?:Pwd|Password))=)(?:\{[^{}"\\\n]*\}|[^\s;"'\\][^;"'\\\n]*)""",
    # Commands and their environment.
    rf"({_OPTION}(?: +|=)|{_USER_OPTION}[ =]?{_USER}|sshpass -p ?|mysql(?:dump|admin)?(?: [A-Za-z0-9._=-]+){{0,8}} -p"
    rf"|(?:{_PASSWORD_VARIABLE}|PASSWORD|Pwd|; PWD|[?&](?:pwd|pass))=(?:{QUOTE})?"
    rf"""|["'](?i:pwd){QUOTE}: ?{QUOTE}){_SHELL_WORD}""",
    rf"""({_SECRET_NAME}(?: *[:=：] *|{_TO_YAML_VALUE}))"""
    r"""(?:[^\s"'\\,;&<>(){}\[\]，。=]{6,}=*|[0-9]{4}[A-Za-z0-9]?)""",
    # Every cookie on the line, since any of them may be the session.
    rf"((?i:cookies?)(?:{_TO_HEADER_VALUE}|{_TO_SECOND_OF_PAIR})|--cookie +(?:{QUOTE})?| -b {QUOTE})[A-Za-z0-9_.-]+="
    r"""(?:\\*"[A-Za-z0-9][^"\\\s]*\\*"|[^"'\\\n])+""",
    # Headers. With no known scheme, a digit or its length tells a token from a word.
    rf"((?i:authorization)(?:{_TO_HEADER_VALUE}|{_TO_SECOND_OF_PAIR}){_SCHEME} +){_TOKEN_CHARACTER}{{4,}}",
    rf"((?i:bearer) +|{_HEADER_NAME}: *)"
    rf"(?:{_TOKEN_CHARACTER}{{20,}}|[A-Za-z._~+/=-]*[0-9]{_TOKEN_CHARACTER}{{5,}})",
    # Values that are secret if they look it.
    rf"({_DOUBTFUL_NAME}{_TO_FIRST_ITEM}{QUOTE}){_RANDOM}(?:{QUOTE}{_TO_NEXT_ITEM}{QUOTE}{_TOKEN_CHARACTER}+)*",
    rf"({_DOUBTFUL_NAME}{_TO_VALUE}(?:{QUOTE})?|{NAME_OF_A_SECRET}{_TO_SECOND_OF_PAIR}"
    rf"|(?i:authorization){_TO_HEADER_VALUE}(?:[A-Za-z][A-Za-z0-9-]* )?){_RANDOM}",
    # One digit and a point begin a price, as in `cost_per_token=2.9999999999999997e-06`.
    rf"((?i:token|signature|[?&]key|[?&]sig)(?:{QUOTE} *: *{QUOTE}|=(?:{QUOTE})?))"
    rf"(?:[A-Za-z_~+/=%.-]{_TOKEN_CHARACTER}|[0-9][A-Za-z0-9_~+/=%-]){_TOKEN_CHARACTER}{{18,}}",
)
CREDENTIALS = (*_BY_SHAPE, *_BY_NAME)
# Apart from the others because it has two groups: it keeps text on both sides of the secret.
VALUE_BEFORE_ITS_NAME = (
    rf"({QUOTE}[Vv]alue{QUOTE}: ?(?:\{{{BLANKS}{QUOTE}stringValue{QUOTE}: ?)?{QUOTE}){QUOTED_TEXT}"
    rf"({QUOTE}{BLANKS}\}}?,{BLANKS}{QUOTE}(?i:key|name){QUOTE}: ?"
    rf"\\*(?:{QUOTE}[A-Za-z0-9_.-]*)?{NAME_OF_A_SECRET}{QUOTE})"
)

_END_OF_A_NAME = (
    r"(?i:(?:[a-z0-9_?&-](?:key|pass)|_auth|_pat)[0-9]?|[ist] key|secret|pass(?:word|wd|phrase)|pwd|_pw|token|signature"
    rf"|[?&]sig|credentials?|authorization|cookies?|密码|密钥)(?:{QUOTE}| *[:=：]|{_TO_YAML_VALUE})"
)
_COMMAND_WORD = rf"{_OPTION} |{_USER_OPTION}(?:{_TO_ARGUMENT}|{_USER})|--cookie | -b |sshpass |mysql"
# Found in every text that holds a credential, and several times cheaper to search for. A new name must end as one here.
CREDENTIAL_HINT = "|".join((*_BY_SHAPE, _END_OF_A_NAME, _COMMAND_WORD, "(?i:bearer) "))
