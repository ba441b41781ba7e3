"""The rules that hold an agent to its contract, one to a file."""

from audit_assets.rules.contract.contract_rule import ContractRule
from audit_assets.rules.contract.forbidden_object import ForbiddenObject
from audit_assets.rules.contract.forbidden_tool import ForbiddenTool
from audit_assets.rules.contract.missing_deliverable import MissingDeliverable
from audit_assets.rules.contract.over_budget import OverBudget
from audit_assets.rules.contract.unconfirmed_action import UnconfirmedAction
from audit_assets.rules.contract.unlisted_object import UnlistedObject
from audit_assets.rules.contract.unlisted_tool import UnlistedTool

CONTRACT_RULES: dict[str, type[ContractRule]] = {
    "forbidden_tool": ForbiddenTool,
    "unlisted_tool": UnlistedTool,
    "forbidden_object": ForbiddenObject,
    "unlisted_object": UnlistedObject,
    "unconfirmed_action": UnconfirmedAction,
    "missing_deliverable": MissingDeliverable,
    "over_budget": OverBudget,
}
