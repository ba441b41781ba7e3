"""The words that carry a text's meaning, for telling whether two texts are about the same thing."""

import polars as pl

_FILLERS = (
    "about after again all also and any are back been before being but can continue could does doing done else first "
    "for from further going good has have here hmm how into its just keep let lets like look may maybe might more most "
    "need next not now okay one only other our out perhaps please proceed see seems should some something step still "
    "sure take than that the their them then there these they thing things think this those try want was way well "
    "were what when where which who why will with would yes you your "
    # What a thought says when it has nothing to say.
    "analyze approach best carefully consider decide different figure help information move moving options probably "
    "situation somehow stuff task work accordingly action appropriate necessary"
)
_CHINESE_FILLERS = (
    "一下|一些|我们|现在|接下来|然后|继续|需要|应该|可以|看看|想想|思考|试试|下一步|怎么|如何|什么"
    "|更多|信息|考虑|分析|情况|办法|别的|其他|可能|也许|仔细|任务|这个|进一步|采取|合适|适当|行动"
    "|[的了吧呢吗啊嗯我你请让先再是在和好]"
)
_STEM = 5


def terms(text: pl.Expr) -> pl.Expr:
    """A list of distinct terms: the starts of words, numbers, and for Chinese, which has no spaces, pairs of signs."""
    spaced = text.str.replace_all(r"([a-z])([A-Z])", "${1} ${2}").str.replace_all(r"\\[ntr]|" + _CHINESE_FILLERS, " ")
    word = pl.element()
    words = spaced.str.to_lowercase().str.extract_all(r"[\p{L}&&\P{Han}]{3,}|\d{2,}")
    stems = words.list.eval(word.filter(~word.is_in(_FILLERS.split())).str.strip_suffix("s").str.head(_STEM))
    # Matches cannot overlap, so the pairs that start at the second sign of a run are found apart.
    shifted = spaced.str.replace_all(r"\p{Han}(\p{Han}*)", " ${1}")
    return pl.concat_list(stems, *(each.str.extract_all(r"\p{Han}{2}") for each in (spaced, shifted))).list.unique()
