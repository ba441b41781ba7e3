"""`agent-audit alerts drill`."""

from datetime import UTC, datetime, timedelta

from audit_assets.alerts.actions import in_words
from audit_assets.alerts.actions_drills import drill_report, start_drill
from audit_assets.cli import output
from audit_assets.cli.opening import lake_of, settings_of, stored_id
from audit_assets.cli.presenting import confirm, write_sections
from audit_assets.cli.request import Request
from audit_assets.cli.screen import Screen, cell
from audit_assets.cli.views.alert_rules import span_of
from audit_assets.engine.settings import remembered
from audit_assets.errors import AuditError, CheckFailedError
from audit_assets.oversight.publishing import publish_standing
from audit_assets.wording import Row, count, counted, duration, local_time

_LONGEST_DRILL = timedelta(days=1)


def show_start(rule: str, length: str, subject: str | None, request: Request) -> None:
    span, lake, settings, now = span_of(length), lake_of(request), settings_of(request), datetime.now(UTC)
    if span > _LONGEST_DRILL:
        raise AuditError("A drill can last a day at most.")
    agent = request.agent and stored_id(request.agent, request)
    actions, problems = start_drill(lake, settings, rule, span, subject, agent, now)
    publish_standing(lake, remembered(lake, settings))
    if problems:
        output.warn(" ".join(problems))
    until = f"{local_time(now + span, lake.timezone)} ({lake.timezone})"
    done = [in_words(action) for action in actions if not (problems and action["webhook_env"])]
    if span and not done:
        raise AuditError("The drill could not start. Check the webhook.")
    said = f"Drill of {rule} until {until}: {'; '.join(done)}." if span else f"The drill of {rule} has ended."
    stated = {"rule": rule, "ends_at": now + span, "actions": done}
    confirm(f"{said} After the next run, see `agent-audit alerts drill {rule} --report`.", stated, request)


def show_report(rule: str, request: Request) -> None:
    lake = lake_of(request)
    answer = drill_report(lake, settings_of(request), rule, datetime.now(UTC))
    summary, agents = answer["summary"].row(0, named=True), answer["agents"]
    if request.wants_data:
        write_sections(answer, request, "agents")
    else:
        screen = Screen(lake.timezone, len(agents))
        screen.line(f"Drill of {rule} ({lake.timezone})", "bold")
        period = f"{screen.time(summary['started_at'])} to {screen.time(summary['ends_at'])}"
        facts = {
            "When": period if summary["is_over"] else f"{period}, still going on",
            "Actions": "; ".join(map(in_words, answer["actions"].to_dicts())),
            "Newest event": screen.time(summary["newest_event_at"]),
        }
        screen.facts(facts.items(), indent=2)
        numbers = {name.replace("_", " ").capitalize(): cell(name, count) for name in agents.columns[4:]}
        if len(agents):
            screen.table(
                "Agents", agents, {"Agent": cell("agent"), "Action": cell("action"), "How soon": _soon}, numbers
            )
        screen.print()
    if agents.is_empty() and (answer["actions"]["action"] != "webhook").any():
        raise AuditError("The lake has no call that the drill applied to. Run the audit once the agents have had work.")
    problems = [f"{name} did not switch" for name in agents.filter(~agents["has_switched"])["agent"]]
    # To refuse a write is what a lowered standing is for.
    if lost := agents.filter(action="avoid")["lost"].sum():
        problems.append(f"{counted(float(lost), 'request')} lost")
    if problems:
        raise CheckFailedError(f"The drill failed: {'; '.join(problems)}.")


def _soon(row: Row) -> str:
    return duration(row["switched_after_s"]) if row["has_switched"] else "never"
