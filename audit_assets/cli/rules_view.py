"""`agent-audit rules`."""

from audit_assets.cli import output
from audit_assets.cli.answering import settings_of
from audit_assets.cli.request import Request
from audit_assets.cli.screen import Screen
from audit_assets.errors import unknown_name
from audit_assets.lake.lake import find_lake
from audit_assets.pipeline.remembered import given_or_remembered
from audit_assets.rules.catalog import catalog
from audit_assets.rules.manual import described

_LABELS = {"needs": "Needs", "advice": "Change", "settings": "Settings", "tuned_for": "Tuned for"}


def show(name: str | None, request: Request) -> None:
    settings = settings_of(request)
    lake = find_lake(settings.lake)
    rules = described(catalog(given_or_remembered(lake, settings) if lake else settings))
    if name is not None:
        if name not in rules["rule"]:
            raise unknown_name("rule", name, rules["rule"])
        rules = rules.filter(rule=name)
    if request.as_json or request.as_csv:
        output.write(output.as_json(output.records(rules)) if request.as_json else output.as_csv(rules))
        return

    screen = Screen("UTC")
    for rule in rules.to_dicts():
        screen.line(f"{rule['rule']} ({rule['state']}; {rule['category']}, {rule['severity']})", "bold")
        screen.line(f"{rule['finds']} {rule['details']}", indent=2)
        screen.facts(((label, rule[key]) for key, label in _LABELS.items() if rule[key]), indent=2)
        screen.line()
    output.write(screen.text())
