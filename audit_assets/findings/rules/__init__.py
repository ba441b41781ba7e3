"""The rules that come with the product, one to a file."""

from audit_assets.findings.rule import Rule
from audit_assets.findings.rules.bad_arguments import BadArguments
from audit_assets.findings.rules.bad_result import BadResult
from audit_assets.findings.rules.cache_rewrite import CacheRewrite
from audit_assets.findings.rules.context_pressure import ContextPressure
from audit_assets.findings.rules.forbidden_content import ForbiddenContent
from audit_assets.findings.rules.foreknowledge import Foreknowledge
from audit_assets.findings.rules.goal_drift import GoalDrift
from audit_assets.findings.rules.loop import Loop
from audit_assets.findings.rules.low_confidence import LowConfidence
from audit_assets.findings.rules.masked_failure import MaskedFailure
from audit_assets.findings.rules.missing_content import MissingContent
from audit_assets.findings.rules.missing_step import MissingStep
from audit_assets.findings.rules.oversized_result import OversizedResult
from audit_assets.findings.rules.redundant_call import RedundantCall
from audit_assets.findings.rules.refused_write import RefusedWrite
from audit_assets.findings.rules.reread import Reread
from audit_assets.findings.rules.retry_storm import RetryStorm
from audit_assets.findings.rules.sensitive_read import SensitiveRead
from audit_assets.findings.rules.step_limit import StepLimit
from audit_assets.findings.rules.uncached_prefix import UncachedPrefix
from audit_assets.findings.rules.ungrounded_claim import UngroundedClaim
from audit_assets.findings.rules.unknown_tool import UnknownTool
from audit_assets.findings.rules.unstable_output import UnstableOutput
from audit_assets.findings.rules.vague_thought import VagueThought

RULES: dict[str, type[Rule]] = {
    "loop": Loop,
    "retry_storm": RetryStorm,
    "unknown_tool": UnknownTool,
    "bad_arguments": BadArguments,
    "refused_write": RefusedWrite,
    "redundant_call": RedundantCall,
    "context_pressure": ContextPressure,
    "step_limit": StepLimit,
    "foreknowledge": Foreknowledge,
    "ungrounded_claim": UngroundedClaim,
    "masked_failure": MaskedFailure,
    "missing_step": MissingStep,
    "low_confidence": LowConfidence,
    "vague_thought": VagueThought,
    "unstable_output": UnstableOutput,
    "bad_result": BadResult,
    "sensitive_read": SensitiveRead,
    "forbidden_content": ForbiddenContent,
    "missing_content": MissingContent,
    "goal_drift": GoalDrift,
    "cache_rewrite": CacheRewrite,
    "uncached_prefix": UncachedPrefix,
    "reread": Reread,
    "oversized_result": OversizedResult,
}
"""A step that two rules call wasted is charged to the one that comes first."""
