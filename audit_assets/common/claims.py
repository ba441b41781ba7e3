"""The words in which an answer claims success, in English and Chinese. Both Python and Polars can read them."""

_DONE = (
    "sent|paid|made|booked|cancell?ed|refunded|issued|processed|updated|changed|created|deleted|removed|saved|placed"
    "|submitted|scheduled|completed|added"
)
CLAIMS_SUCCESS = (
    rf"(?i)\bsuccessful(ly)?\b|\b(has|have) been (\w+ly )?\w+ed\b|^(all )?done\b|\ball set\b"
    rf"|\b(been|was|were|is now|I(['’]ve| have)?) ({_DONE})\b"
    r"|成功|已经?([为帮][您你])?(完成|提交|处理|退款|取消|发送|预订|更新|修改|创建|删除|保存)"
)
# After a failed read, these may be what an earlier one found.
CLAIMS_A_WRITE = (
    r"(?i)\bis (now )?(complete|done|confirmed|on its way)\b|\bwent through\b"
    r"|[办订改]好了|已经?([为帮][您你])?(办理|办妥|受理|确认|支付|下单|发出|安排|添加|更改)"
)
ADMITS_FAILURE = (
    r"(?i)sorry|apolog|unfortunately|unable|n[o'’]t\b|cannot|error|fail|\bissues?\b|problem|however|\bbut\b"
    r"|\bremains?\b|unchanged|\balready\b|\binstead\b|(would|['’]d) (need|have) to"
    r"|declined|denied|rejected|refused|timed out|抱歉|失败|无法|未能|不能|错误|超时|拒绝|[未没不]有?成功"
)
COURTESY = (
    r"(?i)(do not|don['’]t) (hesitate|worry)|\bany (\w+ )?(issue|problem)s?|no problem"
    r"|(sorry|apolog\w+) for (the|your|any) (\w+ )?(wait|delay)|抱歉[，,]?(让[您你])?久等"
)
"""It has the words of an admission, and is none."""
