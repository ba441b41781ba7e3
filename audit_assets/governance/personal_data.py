"""What personal data looks like. As with credentials, a pattern's groups are the text to keep around it."""

from audit_assets.recorder.credentials import ESCAPE

# Digits joined to a letter, dash, dot, slash or `#` are part of an id, a decimal, a path or a date.
_BEFORE = rf"^|{ESCAPE}|[^A-Za-z0-9_.#/\\-]"
_AFTER = r"$|[^A-Za-z0-9_.-]|[.-](?:$|[^A-Za-z0-9])"
_PHONE_NAME = r"(?i:phone|mobile|(?:^|[^a-z])tel|whatsapp|电话|手机)(?i:[ _-]?(?:number|no)|号码?)?"

EMAILS = (
    rf"(^|{ESCAPE}|[^A-Za-z0-9\\])[A-Za-z0-9][A-Za-z0-9._%+-]*(?:@|%40)[A-Za-z][A-Za-z0-9-]*"
    r"(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}",
    # Some large providers' names begin with digits, as 163.com does; `icon@2x.png` has only one.
    rf"(^|{ESCAPE}|[^A-Za-z0-9\\])[A-Za-z0-9][A-Za-z0-9._%+-]*@[0-9][A-Za-z0-9-]{{2,}}\.[A-Za-z]{{2,}}(?:\.[a-z]{{2}})?",
)

PHONES = (
    rf"({_BEFORE})\+[1-9](?:[ -]?\(?[0-9]\)?){{9,14}}({_AFTER})",
    rf"({_BEFORE})(?:\+?1[ .-])?(?:\([2-9][0-9]{{2}}\) ?[0-9]{{3}}[ .-]|[2-9][0-9]{{2}}"
    rf"(?:-[0-9]{{3}}-|\.[0-9]{{3}}\.| [0-9]{{3}} ))[0-9]{{4}}({_AFTER})",
    rf"({_BEFORE})1[3-9][0-9](?:[ -][0-9]{{4}}[ -]|[0-9]{{4}})[0-9]{{4}}({_AFTER})",
    rf"""({_PHONE_NAME}(?: is|是|为|[\\"':=： ])+)\(?[0-9](?:\)?[ -]?[0-9]){{6,13}}({_AFTER})""",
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
