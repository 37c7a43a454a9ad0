"""The agent loop: Claude calls tools, and each edit goes before the judge."""

from collections.abc import Callable

from anthropic.types import TextBlockParam, ToolResultBlockParam, ToolUseBlock
from pydantic import ValidationError

from ...probes.errors import BudgetSpent
from ...rewriters.rule import Rule
from ..claude_settings import PROPOSER, Consultation, Ended, Settings, Tokens
from ..search.judge import Decision
from ..search.state import Search
from ..versions import RankedProposal
from . import prompt
from .conversation import OUT_OF_TIME, Conversation
from .tools import TOOLS, ProposeEdit, ReadModule, Unusable, proposal_of, unchanged
from .untrusted_judge import UntrustedJudge

# About 50,000 tokens, which every later request repeats.
LARGEST_MODULE_BYTES = 150_000
# Of the time that the rules leave, for --allow and --isolate, which come after Claude.
LATER_FRACTION = 0.25

_RULE = Rule(PROPOSER, "An edit that Claude proposed.", "", find=lambda _: [], rewrite=lambda *_: [])


class _ToolCalls:
    """Carries out Claude's calls."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.judge = UntrustedJudge(search.judge)
        script = search.original.candidate.script
        # From the original's run, so that no proposal can add to them.
        own = [name for name in search.original.trial.record.modules if name != script.name]
        self.modules = list(dict.fromkeys([*own, *search.best.candidate.files]))
        self.read: list[str] = []

    def answer(self, call: ToolUseBlock) -> ToolResultBlockParam:
        try:
            if call.name == "read_module":
                text = self._read(ReadModule.model_validate(call.input).path)
            elif call.name == "propose_edit":
                text = self._test(ProposeEdit.model_validate(call.input))
            else:
                raise Unusable("there is no such tool")
        except (Unusable, ValidationError) as error:
            self.search.say(f"Claude's call of {call.name!r} could not be carried out")
            return {"type": "tool_result", "tool_use_id": call.id, "content": str(error), "is_error": True}
        return {"type": "tool_result", "tool_use_id": call.id, "content": text}

    def _read(self, name: str) -> str:
        best = self.search.best.candidate
        if name not in self.modules:
            raise Unusable("only the files listed under `modules` can be read")
        try:
            content = best.files[name] if name in best.files else (best.script.parent / name).read_bytes()
        except OSError as error:
            raise Unusable(f"it cannot be read: {error.strerror}") from error
        if len(content) > LARGEST_MODULE_BYTES:
            raise Unusable(f"it is larger than the limit of {LARGEST_MODULE_BYTES:,} bytes")
        self.search.say(f"Claude reads {name}")
        self.read.append(name)
        return prompt.source_of(content)

    def _test(self, call: ProposeEdit) -> str:
        search, parent = self.search, self.search.best.candidate
        try:
            ranked = RankedProposal(_RULE, proposal_of(parent, call), fraction=1.0)
        except Unusable as error:
            decision = Decision("failed", str(error))
            attempt = search.attempt(
                RankedProposal(_RULE, unchanged(parent, call), fraction=1.0), decide=lambda *_: decision
            )
        else:
            attempt = search.attempt(ranked, decide=self.judge.decide)
        return prompt.verdict(search, attempt)


class Claude:
    """A proposer for `run_loop`. Whatever goes wrong with it, the search goes on."""

    def __init__(self, settings: Settings, say: Callable[[str], None], is_last: bool = True) -> None:
        self.settings, self.is_last = settings, is_last
        self.conversation: Conversation | None = None
        self.files_sent: list[str] = []
        self.is_declined = False
        self.end = Ended("not asked", "The search ended before Claude was asked. Raise --budget.")
        try:
            self.conversation = Conversation(settings, prompt.INSTRUCTIONS, TOOLS)
        except Ended as end:  # said at once, while the user can still mend it
            self.end = end
            say(str(end))

    def __call__(self, search: Search) -> None:
        if self.conversation is None or self.is_declined:
            return
        held_back = 0.0 if self.is_last else LATER_FRACTION * max(0.0, search.budget.remaining)
        search.runner.executor.untrusted = True
        self.end = Ended("interrupted", "The search was interrupted before Claude had finished.")
        try:
            with search.budget.held_back(held_back):
                self._converse(self.conversation, search)
        except Ended as end:
            self.end = end
        except BudgetSpent:
            self.end = Ended("time", OUT_OF_TIME)
        finally:
            search.say(str(self.end))
            self.conversation.close()
            # Every later trial holds the code that was kept.
            search.runner.executor.untrusted = any(change.ranked.rule is _RULE for change in search.kept)

    def _converse(self, conversation: Conversation, search: Search) -> None:
        tools, best = _ToolCalls(search), search.best.candidate
        search.say("Running the best version in the environment that Claude's proposals get")
        if fault := tools.judge.fault_in_confinement(search.best):
            raise Ended(
                "not asked",
                "Claude was not asked. Its proposals run without your environment variables, home folder and "
                f"network, and there the script {fault}",
            )
        content: list[TextBlockParam | ToolResultBlockParam]
        content = [{"type": "text", "text": prompt.opening(search, tools.modules)}]
        while content:
            conversation.check_limits(content, search.budget.remaining)
            search.say(f"Asking {self.settings.model}")
            self.files_sent = list(dict.fromkeys([best.script.name, *tools.read]))
            calls = conversation.ask(content, search.budget.remaining)
            content = [tools.answer(call) for call in calls]
        raise Ended("finished", "Claude had no further idea.")

    def decline(self, reason: str) -> None:
        self.is_declined, self.end = True, Ended("not asked", f"Claude was not asked, since {reason}.")

    @property
    def consultation(self) -> Consultation:
        rounds, tokens = (self.conversation.rounds, self.conversation.tokens) if self.conversation else (0, Tokens())
        return Consultation(self.settings.model, self.end.ending, str(self.end), rounds, tokens, self.files_sent)
