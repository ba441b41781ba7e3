"""The record of what alerts have made happen."""

from audit_assets.tables import columns as c
from audit_assets.tables.declaration import Table, flag, moment, text

AVOID, STANDING, WEBHOOK = "avoid", "standing", "webhook"
STARTED, ENDED = "started", "ended"

ALERT_ACTIONS = Table(
    "alert_actions",
    row="The start or the end of one action, of an alert or of a drill. A webhook's is recorded once it is delivered.",
    filed_under=c.NO_DAY,
    key=("annotation_id",),
    required=("annotation_id", "recorded_at", "recorded_by", "action_id", "event", "action", "rule", "cause"),
    columns=(
        *c.ANNOTATION,
        text("action_id", "The same for its start and its end."),
        text("event", "`started` or `ended`.").one_of(STARTED, ENDED),
        text("action", "`avoid`, `standing` or `webhook`.").one_of(AVOID, STANDING, WEBHOOK),
        text("rule", "The rule that names it."),
        text("subject", "The tool or model that is avoided."),
        c.AGENT.meaning_here("The agent that it applies to. Null if it applies to all."),
        text("standing", "What the standing is lowered to."),
        text("webhook_env", "The environment variable that holds the webhook's URL."),
        flag("is_drill", "A person started it, and no alert."),
        text("cause", "Why it started or ended."),
        moment("expires_at", "When it lapses, unless a later breach extends it."),
        text("alert_id", "The alert, as it was then named. Null for a drill."),
        text("topic", "The alert's topic."),
        moment("started_at", "When the alert or the drill began."),
        moment("last_breach_at", "The alert's last breach, as it then was."),
    ),
)
