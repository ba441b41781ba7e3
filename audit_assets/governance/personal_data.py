"""What personal data looks like. As with credentials, a pattern's groups are the text to keep around it."""

from audit_assets.recorder.credentials import BLANKS, ESCAPE, QUOTE, TO_PAIRED_VALUE

# Digits joined to a letter, dash, dot, slash or `#` are part of an id, a decimal, a path or a date.
_BEFORE = rf"^|{ESCAPE}|[^A-Za-z0-9_.#/\\-]"
_AFTER = r"$|[^A-Za-z0-9_.-]|[.-](?:$|[^A-Za-z0-9])"

# Ranges, since a class of all letters is slow, and would take in the Chinese text that touches an address.
_ACCENTED = r"À-ÖØ-öø-ɏ\u0300-\u04ff\u1e00-\u1eff"
_ESCAPED_ACCENTED = r"\\+u(?:00[c-fC-F]|0[1-4][0-9a-fA-F]|1[eE][0-9a-fA-F])[0-9a-fA-F]"


def _letter_or(others: str) -> str:
    return rf"(?:[A-Za-z{_ACCENTED}{others}]|{_ESCAPED_ACCENTED})"


# As in O'Neil. Any other apostrophe is more likely the quote before an address.
_ELISION = "[OoDd]'"
_MAILBOX = rf"(^|{ESCAPE}|[^A-Za-z0-9\\])(?:{_ELISION})?{_letter_or('0-9')}(?:[._]{_ELISION}|{_letter_or('0-9._%+-')})*"
_DOMAIN_LABEL = rf"{_letter_or('0-9-')}+"
EMAIL = (
    rf"{_MAILBOX}(?:(?:@|%40){_letter_or('')}{_letter_or('0-9-')}*(?:\.{_DOMAIN_LABEL})*\.[A-Za-z]{{2,}}"
    # Some large providers' names begin with digits, as 163.com does; `icon@2x.png` has only one.
    r"|@[0-9][A-Za-z0-9-]{2,}\.[A-Za-z]{2,}(?:\.[a-z]{2})?)"
)

# A whole word, or a part of a name in snake case or camel case: not `Smartphone` or `iPhone`.
_WORD_START = rf"(?:^|{ESCAPE}|[^A-Za-z])"
_PHONE_NAME = (
    rf"(?:{_WORD_START}(?i:(?:tele|cell|home|work|mobile|user|contact)?phone|mobile|tel|whatsapp|msisdn)"
    r"|[a-z]{2}(?:Phone|Telephone|Mobile|Tel)|电话|手机)(?i:[ _-]?(?:number|num|no)|号码?)?s?"
)
_TO_NUMBER = rf"""(?:(?: is|是|为|[\\"':=： ])+|{TO_PAIRED_VALUE}(?:{QUOTE})?)"""
# pandas writes a column of numbers with gaps as floats.
_ANY_NUMBER = r"\+?\(?[0-9](?:\)?[ -]?\(?[0-9]){6,13}(?:\.0)?"
_CALL_ME = (
    rf"{_WORD_START}(?i:(?:call|dial|text|reach|reached|contact|cell|fax|phone|mobile|my number)"
    r"(?: me| us| him| her| them)?(?: back)?(?: at| on)?)"
)
_CHINESE = r"(?:[\u3001\u3002\u4e00-\u9fff，：；（）]|\\+u(?:[4-9][0-9a-fA-F]{3}|300[12]|[fF]{2}(?:0[89cC]|1[abAB])))"
_PUNCTUATION = r"""[\\"':=,() ]{0,6}"""
# Order ids, byte counts and rows of sizes have these shapes too, so they count only in context.
_CHINESE_MOBILE = r"1[3-9][0-9]{9}"
_CHINESE_MOBILES = rf"{_CHINESE_MOBILE}(?:[,;/] ?{_CHINESE_MOBILE})*"
_SPACED_AMERICAN = r"[2-9][0-9]{2} [0-9]{3} [0-9]{4}"

PHONES = (
    # By their punctuation alone.
    rf"({_BEFORE})(?:\+[1-9](?:[ -]?\(?[0-9]\)?){{9,14}}|\+1[ -][0-9]{{3}}-[0-9]{{4}}"
    r"|(?:\+?1[ .-])?(?:\([2-9][0-9]{2}\) ?[0-9]{3}[ .-]|[2-9][0-9]{2}(?:[ -][0-9]{3}-|-[0-9]{3} |\.[0-9]{3}\.))"
    rf"[0-9]{{4}}|1[3-9][0-9][ -][0-9]{{4}}[ -][0-9]{{4}})({_AFTER})",
    # By their name. One marker stands for all the items of a list.
    rf"({_PHONE_NAME}{_TO_NUMBER}\[{BLANKS}(?:{QUOTE})?){_ANY_NUMBER}"
    rf"(?:(?:{QUOTE},{BLANKS}{QUOTE}|,{BLANKS}){_ANY_NUMBER})*({_AFTER})",
    rf"({_PHONE_NAME}{_TO_NUMBER})(?:{_CHINESE_MOBILES}|{_ANY_NUMBER})({_AFTER})",
    # By the words before or after them.
    rf"({_CALL_ME}{_TO_NUMBER}|{_CHINESE}{_PUNCTUATION})(?:{_CHINESE_MOBILES}|(?:1 )?{_SPACED_AMERICAN})({_AFTER})",
    rf"({_BEFORE}){_CHINESE_MOBILES}([ ,(]{{0,2}}{_CHINESE})",
)

# Only a candidate: `is_card` has the last word, so that long ids and timestamps survive.
_CARD_NUMBER = r"(?:[3-6][0-9]|2[2-7])[0-9]{2}(?:[0-9]{11,15}|(?:[ -][0-9]{4}){3}|[ -][0-9]{6}[ -][0-9]{5})"
CARD = rf"({_BEFORE})({_CARD_NUMBER})(?:{_AFTER})"
CARD_IN_PYTHON = rf"({_BEFORE})({_CARD_NUMBER})(?={_AFTER})"

_CARD_LENGTHS = {"2": {16}, "3": {15, 16}, "4": {16}, "5": {16}, "6": {16, 17, 18, 19}}


def is_card(candidate: str) -> bool:
    """Whether it has a length that its issuer uses, and a valid Luhn check digit."""
    digits = [int(digit) for digit in reversed(candidate) if digit.isdigit()]
    checksum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return len(digits) in _CARD_LENGTHS.get(candidate[0], ()) and checksum % 10 == 0
