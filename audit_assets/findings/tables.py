"""What the rules found, and the judge's verdicts."""

import polars as pl

from audit_assets.tables import columns as c
from audit_assets.tables.declaration import Table, count, moment, number, text, texts
from audit_assets.tables.vocabulary import Category, Severity

NO_CLEAR_SIGN = "no_clear_sign"
"""The cause of a failure that no step can be blamed for."""

COST_RULES = ("cache_rewrite", "uncached_prefix", "reread", "oversized_result")
"""They find money to save in sessions that went well too. They are no faults, and are common in healthy work."""
is_fault = ~pl.col("rule").is_in(COST_RULES)
"""For rows of `findings`."""
CAUSES = ("idle", "changed_prefix", "changed_model")

_RULE = text("rule", "The rule.")
_SOURCE_INDEX = count("source_index", "Which message of a transcript it is, from 1.")

FINDINGS = Table(
    "findings",
    row="One rule firing at one step.",
    filed_under=c.SESSION_DAY,
    key=("event_id", "rule"),
    required=("session_id", "event_id", "rule", "category", "severity", "layer", "weight"),
    columns=(
        c.DATE,
        c.SESSION_ID,
        c.EVENT_ID.meaning_here("The step."),
        c.SEQ,
        c.TASK_NUMBER,
        c.TS,
        _RULE,
        text("category", ", ".join(f"`{each}`" for each in Category) + ".").one_of(*Category),
        text("severity", ", ".join(f"`{each}`" for each in Severity) + ".").one_of(*Severity),
        text("layer", "Where the fault lies: `planning`, `tool`, `reasoning` or `output`."),
        text("tool", "The tool that it is about, if any."),
        text("evidence", "What the rule saw, masked. Null once the session's text has expired or been forgotten."),
        text("related_event_id", "The earlier step that shows it, such as the first of the calls that repeat."),
        number("wasted_usd", "What it wasted, with what useless results cost later calls. Null if none is priced."),
        count("unpriced_steps", "Those steps that are missing from `wasted_usd`, as a model call has no price."),
        c.AGENT,
        c.AGENT_VERSION,
        c.WEIGHT,
        c.SOURCE_FILE,
        c.SOURCE_LINE,
        _SOURCE_INDEX,
    ),
)

FACTS = Table(
    "facts",
    row="One version, id or figure stated in one answer.",
    filed_under=c.SESSION_DAY,
    key=("event_id", "fact_number"),
    required=("session_id", "event_id", "fact_number", "fact_kind", "support"),
    columns=(
        c.DATE,
        c.SESSION_ID,
        c.EVENT_ID.meaning_here("The answer."),
        count("fact_number", "Its place among the answer's facts, from 1."),
        text("fact", "As the answer has it, masked. Null once the session's text has expired or been forgotten."),
        text("fact_kind", "`version`, `id` or `figure`.").one_of("version", "id", "figure"),
        text("support", "`quoted` from a step, `computed` from figures in steps, or `none`.").one_of(
            "quoted", "computed", "none"
        ),
        text("source_event_id", "The step that first supplied it. Null unless it is `quoted`."),
        c.AGENT,
    ),
)

CACHE_REWRITES = Table(
    "cache_rewrites",
    row="One model call that paid again for a prefix that had been cached. Its finding has the dollars.",
    filed_under=c.SESSION_DAY,
    key=("event_id",),
    required=("session_id", "event_id", "rewritten_tokens"),
    columns=(
        c.DATE,
        c.SESSION_ID,
        c.EVENT_ID.meaning_here("The call."),
        text("cause", "`idle`, `changed_prefix` or `changed_model`. Null if it takes times to tell.").one_of(*CAUSES),
        count("rewritten_tokens", "The tokens that the cache had held."),
        count("idle_s", "Time since the call before."),
        count("lifetime_s", "How long the cache is taken to have lasted."),
        c.AGENT,
    ),
)

_STEP_COUNTS = (
    ("audited_steps", "Model calls, tool calls, thoughts, decisions and answers."),
    ("tool_calls", "Tool calls."),
    ("checked_calls", "The same, or null if the session could not be checked for repeats."),
    ("redundant_calls", "Those that a `loop` or a `redundant_call` shows to have brought nothing new."),
    ("logic_steps", "Steps with a finding of category `logic`. Null if no such rule could check."),
    ("facts", "Versions, ids and figures in the answers. Null if not checked."),
    ("traced_facts", "Those that a step supplied, or that follow from figures that steps supplied."),
    ("findings", "Findings."),
)
_SHARES = (
    number("redundancy", "`redundant_calls` / `checked_calls`."),
    number("traceability", "`traced_facts` / `facts`."),
    number("logic_share", "`logic_steps` / `audited_steps`."),
    number("wasted_usd", "Summed over the findings."),
)

SESSION_AUDITS = Table(
    "session_audits",
    row="What the rules make of one session.",
    filed_under=c.SESSION_DAY,
    key=("session_id",),
    required=("session_id", "outcome", "weight", "audited_steps", "findings"),
    columns=(
        c.DATE,
        c.SESSION_ID,
        c.AGENT,
        c.AGENT_VERSION,
        c.WEIGHT,
        c.OUTCOME,
        *(count(*each) for each in _STEP_COUNTS),
        *_SHARES,
        number("plan_similarity", "Jaccard similarity of the tools it used to those of its reference or plan."),
        texts("checked_rules", "The rules that were on, and had the data that they need."),
        texts("unchecked_rules", "The rules that were on, and lacked it."),
        text("first_fault_event_id", "The earliest step likely to have made it fail. Null if there is no sign of one."),
        count("first_fault_seq", "That step's place in the session."),
        text("first_fault_layer", "`planning`, `tool`, `reasoning` or `output`."),
        text("first_fault_cause", f"A rule, another sign, or `{NO_CLEAR_SIGN}`. Null unless a task failed."),
        text("evidence", "What was wrong at the first fault, masked. Null once the session's text is gone."),
        text("first_fault_reference_event_id", "The call of a successful run of the task that it lacks, if any."),
        text("first_fault_file", "Its log file."),
        count("first_fault_line", "The line of that file where its record begins."),
        count("first_fault_index", _SOURCE_INDEX.meaning),
    ),
)

DECISION_QUALITY = Table(
    "decision_quality",
    row="A day, agent and version. Counts are weighted.",
    filed_under="the day the sessions started",
    key=("date", "is_undated", "agent", "agent_version"),
    required=("sessions", "audited_steps"),
    columns=(
        c.DATE,
        c.IS_UNDATED,
        c.AGENT,
        c.AGENT_VERSION,
        number("sessions", "Sessions."),
        *(number(*each) for each in _STEP_COUNTS),
        *_SHARES,
        count("observed_sessions", "Sessions in the logs."),
    ),
)


VERDICT_WORDS = ("pass", "fail", "unknown")

_JUDGE = (
    text("model", "The judge's model."),
    text("rubric_version", "The rubric's version, as you named it."),
    text("rubric_hash", "Tells apart rubrics that were edited and kept their version."),
)
JUDGE_KEY = [column.name for column in _JUDGE]

VERDICTS = Table(
    "verdicts",
    row="A model's answer to one criterion of the rubric, about one session of its sample.",
    filed_under=c.SESSION_DAY,
    key=("session_id", "criterion"),
    required=("session_id", "criterion", "verdict", "status", "labelled_by", "weight", *JUDGE_KEY),
    columns=(
        c.DATE,
        c.SESSION_ID,
        c.AGENT,
        c.AGENT_VERSION,
        c.WEIGHT.meaning_here("How many sessions it stands for, by both the logs' and the judge's sample rate."),
        text("criterion", "The criterion's name."),
        text("verdict", "`pass`, `fail` or `unknown`.").one_of(*VERDICT_WORDS),
        text("evidence", "The model's reason, masked. Null once the session's text has expired or been forgotten."),
        text("status", "`judged`, `unusable` for a reply that gave no verdict, `waiting`, or `no_text`.").one_of(
            "judged", "unusable", "waiting", "no_text"
        ),
        text("waits_for", "Why it is `waiting`."),
        text("labelled_by", "Always `model`. What people say is in `labels`.").one_of("model"),
        *_JUDGE,
        text("request_hash", "The request in `judge_calls` that answered it."),
    ),
)

JUDGE_CALLS = Table(
    "judge_calls",
    row="One request to the judge, under any rubric. Its cost is in no other table.",
    filed_under="the day that the session it was about started",
    key=("request_id",),
    required=("request_id", "request_hash", "requested_at", "status", *JUDGE_KEY),
    columns=(
        c.DATE,
        text("request_id", "Unique in the lake."),
        text("request_hash", "Hash of the model, the rubric and the transcript."),
        moment("requested_at", "When it was sent."),
        c.AGENT,
        *_JUDGE,
        text("status", "`answered`, `failed`, or `lost` if it may have been billed and no answer came.").one_of(
            "answered", "failed", "lost"
        ),
        text("error_type", "What went wrong, such as `HTTP 429`."),
        texts("verdicts", "In the rubric's order. An entry is null if the reply gave none."),
        count("input_tokens", "As the endpoint states them."),
        count("output_tokens", "Reasoning included."),
        number("cost_usd", "What it cost. Null if the model has no price, or the tokens are not known."),
        number("charged_usd", "What the budget counts: `cost_usd`, else the most that it could have cost."),
    ),
)
