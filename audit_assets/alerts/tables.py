"""Alerts, what they are worked out from, what people have said about them, and what they have made happen."""

from audit_assets.tables import columns as c
from audit_assets.tables.declaration import Table, count, flag, moment, number, text, texts

CONCLUSIONS = ("fixed", "expected", "noise")
AVOID, STANDING, WEBHOOK = "avoid", "standing", "webhook"
STARTED, ENDED = "started", "ended"

_RULE = text("rule", "The rule.")
_JUDGED_AGENT = c.AGENT.meaning_here("The agent. Null if the rule takes all agents together.")
_SIGNAL = text("signal", "What is measured.")
_SUBJECT = text("subject", "The tool, model, kind of task or kind of finding. Null if it is about none, or all.")
_DETAIL = text("detail", "The field, the prompt version, or for `tool_share` the tool.")
_MINUTE = moment("minute", "When the step of time began.")
_WEIGHT = number("samples", "Calls, tasks or other samples, weighted.")
_OBSERVED = count("observed_samples", "Samples in the logs.")
_IMPACT = count("impact", "The highest business impact: -1 for low, 0 for normal, 1 for critical.").signed()
_THRESHOLD = number("threshold", "What the rule allowed.")
_USUAL = number("usual", "The baseline. Null for an absolute rule.")
_ALERT_ID = text("alert_id", "Names the alert. It stays the same while the alert goes on or changes level.")
_TOPIC = text("topic", "A hash of what is watched. Alerts that share it and overlap in time are the same alert.")
_STARTED_AT = moment("started_at", "When the breach began.")
_LAST_BREACH_AT = moment("last_breach_at", "The end of the last step of time that was in breach.")

SIGNALS = Table(
    "signals",
    row="The samples of one signal in one step of time, by agent and subject. Rates and latencies are split by value.",
    filed_under="the day they happened",
    key=("minute", "signal", "agent", "subject", "detail", "value"),
    required=("minute", "signal", "value", "samples", "observed_samples", "new_sessions"),
    columns=(
        c.DATE,
        _MINUTE,
        _SIGNAL,
        c.AGENT,
        _SUBJECT,
        _DETAIL,
        number("value", "1 or 0 for a rate, a latency to within 5%, and otherwise the samples' mean."),
        _WEIGHT,
        _OBSERVED,
        count("new_sessions", "Those that are their session's first of the sort in ten minutes."),
        _IMPACT.meaning_here(f"{_IMPACT.meaning} Null if the logs state none."),
    ),
)

BASELINE_SAMPLES = Table(
    "baseline_samples",
    row="The samples that one rule judges together, in one hour or day. Later days take their baselines from these.",
    filed_under="the day they happened",
    key=("date", "rule", "agent", "subject", "detail", "hour", "value"),
    required=("rule", "value", "samples", "observed_samples"),
    columns=(
        c.DATE,
        _RULE,
        _JUDGED_AGENT,
        _SUBJECT,
        _DETAIL,
        count("hour", "From 0 to 23, in the lake's time zone. Null for the whole day."),
        number("value", "For a whole day, as in `signals`. For an hour, the samples' p95 or mean."),
        _WEIGHT,
        _OBSERVED,
    ),
)

ALERT_EVIDENCE = Table(
    "alert_evidence",
    row="What one step of time, or a run of calm ones, says for or against one rule's being breached.",
    filed_under="the day it happened",
    key=("rule", "agent", "subject", "detail", "minute"),
    required=("rule", "minute", "since", "threshold", "sharp", "steady", "slow"),
    columns=(
        c.DATE,
        _RULE,
        _JUDGED_AGENT,
        _SUBJECT,
        _DETAIL,
        _MINUTE,
        moment("since", "For a total, the first sample that it includes. Otherwise `minute`."),
        number("value", "The rate, mean or total. For a p95, the share of calls over the threshold."),
        _THRESHOLD,
        _USUAL,
        _WEIGHT,
        _OBSERVED,
        count("sharp", "Evidence of a value far past the threshold. A million raise an alert.").signed(),
        count("steady", "The same for a value well past it.").signed(),
        count("slow", "The same for a value just past it.").signed(),
        _IMPACT,
        texts("agents", "The agents whose samples speak for a breach."),
    ),
)

ALERTS = Table(
    "alerts",
    row="One stretch of a breached rule, with the other rules that the same trouble breached.",
    filed_under="the day it started",
    key=("alert_id",),
    required=("alert_id", "topic", "rule", "signal", "level", "started_at", "fired_at", "summary", "owner", "action"),
    columns=(
        c.DATE,
        _ALERT_ID,
        _RULE.meaning_here("The most urgent of its rules."),
        c.AGENT.meaning_here("The agent that it hit. Null if it hit several: see `agents`."),
        _SUBJECT,
        text("level", "`P0`, `P1` or `P2`, after business impact.").one_of("P0", "P1", "P2"),
        _STARTED_AT,
        moment("ended_at", "When the breach ended. Null until the logs show a recovery."),
        moment("fired_at", "When the logs first had enough evidence."),
        _LAST_BREACH_AT,
        text("summary", "What happened, in a line."),
        text("owner", "Who should act."),
        text("action", "What they should do."),
        texts("agents", "The agents that it hit."),
        texts("other_rules", "The other rules that it breached."),
        _SIGNAL,
        _DETAIL,
        number("value", "The rate or mean over the stretch, or a total's worst. For a p95, the share of calls over."),
        _THRESHOLD,
        _USUAL,
        _OBSERVED,
        text("impact", "`low`, `normal` or `critical`.").one_of("low", "normal", "critical"),
        _TOPIC,
    ),
)

ALERT_RESPONSES = Table(
    "alert_responses",
    row="One acknowledgement or closing of an alert, or one muting of a rule.",
    filed_under=c.NO_DAY,
    key=("annotation_id",),
    required=("annotation_id", "recorded_at", "recorded_by", "response", "rule"),
    columns=(
        *c.ANNOTATION,
        text("response", "`acknowledged`, `closed` or `muted`.").one_of("acknowledged", "closed", "muted"),
        _RULE,
        _ALERT_ID.meaning_here("The alert, as it was then named. Null for a muting."),
        _TOPIC,
        _STARTED_AT.meaning_here("The alert's start, as it then was."),
        _LAST_BREACH_AT.meaning_here("Its last breach, as it then was."),
        text("level", "Its level, as it then was."),
        text("conclusion", "`fixed`, `expected` or `noise`, for a closing.").one_of(*CONCLUSIONS),
        moment("muted_until", "When a muting ends."),
        text("note", "What they said, masked."),
    ),
)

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
