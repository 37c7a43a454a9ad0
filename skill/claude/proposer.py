"""The agent loop: Claude calls tools, and each edit goes before the judge."""

from collections.abc import Callable

from anthropic.types import TextBlockParam, ToolResultBlockParam, ToolUseBlock
from pydantic import ValidationError

from ...probes.errors import BudgetSpent
from ...rewriters.rule import Rule
from ..agenda import Lead
from ..judge import Ruling
from ..search import Search
from . import briefing
from .conversation import OUT_OF_TIME, Conversation
from .records import PROPOSER, Consultation, Ended, Settings, Tokens
from .tools import TOOLS, ProposeEdit, ReadModule, Unusable, proposal_of, unchanged
from .wary_judge import WaryJudge

# About 50,000 tokens, which every later request repeats.
LARGEST_MODULE_BYTES = 150_000
# Of the time that the rules leave, for --allow and --isolate, which come after Claude.
LATER_SHARE = 0.25

_RULE = Rule(PROPOSER, "An edit that Claude proposed.", "", find=lambda _: [], rewrite=lambda *_: [])


class _Bench:
    """Carries out Claude's calls."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.judge = WaryJudge(search.judge)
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
        return briefing.source_of(content)

    def _test(self, call: ProposeEdit) -> str:
        search, parent = self.search, self.search.best.candidate
        try:
            lead = Lead(_RULE, proposal_of(parent, call), share=1.0)
        except Unusable as error:
            ruling = Ruling("failed", str(error))
            attempt = search.attempt(Lead(_RULE, unchanged(parent, call), share=1.0), rule_on=lambda *_: ruling)
        else:
            attempt = search.attempt(lead, rule_on=self.judge.rule_on)
        return briefing.verdict(search, attempt)


class Claude:
    """A proposer for `run_loop`. Whatever goes wrong with it, the search goes on."""

    def __init__(self, settings: Settings, say: Callable[[str], None], is_last: bool = True) -> None:
        self.settings, self.is_last = settings, is_last
        self.conversation: Conversation | None = None
        self.files_sent: list[str] = []
        self.is_declined = False
        self.end = Ended("not asked", "The search ended before Claude was asked. Raise --budget.")
        try:
            self.conversation = Conversation(settings, briefing.INSTRUCTIONS, TOOLS)
        except Ended as end:  # said at once, while the user can still mend it
            self.end = end
            say(str(end))

    def __call__(self, search: Search) -> None:
        if self.conversation is None or self.is_declined:
            return
        held_back = 0.0 if self.is_last else LATER_SHARE * max(0.0, search.runner.remaining)
        search.runner.budget -= held_back
        search.runner.untrusted = True
        self.end = Ended("interrupted", "The search was interrupted before Claude had finished.")
        try:
            self._converse(self.conversation, search)
        except Ended as end:
            self.end = end
        except BudgetSpent:
            self.end = Ended("time", OUT_OF_TIME)
        finally:
            search.say(str(self.end))
            search.runner.budget += held_back
            self.conversation.close()
            # Every later trial holds the code that was kept.
            search.runner.untrusted = any(lead.rule is _RULE for lead, _ in search.kept)

    def _converse(self, conversation: Conversation, search: Search) -> None:
        bench, best = _Bench(search), search.best.candidate
        search.say("Running the best version in the environment that Claude's proposals get")
        if fault := bench.judge.fault_in_confinement(search.best):
            raise Ended(
                "not asked",
                "Claude was not asked. Its proposals run without your environment variables, home folder and "
                f"network, and there the script {fault}",
            )
        content: list[TextBlockParam | ToolResultBlockParam]
        content = [{"type": "text", "text": briefing.opening(search, bench.modules)}]
        while content:
            conversation.check_limits(content, search.runner.remaining)
            search.say(f"Asking {self.settings.model}")
            self.files_sent = list(dict.fromkeys([best.script.name, *bench.read]))
            calls = conversation.ask(content, search.runner.remaining)
            content = [bench.answer(call) for call in calls]
        raise Ended("finished", "Claude had no further idea.")

    def decline(self, reason: str) -> None:
        self.is_declined, self.end = True, Ended("not asked", f"Claude was not asked, since {reason}.")

    @property
    def consultation(self) -> Consultation:
        rounds, tokens = (self.conversation.rounds, self.conversation.tokens) if self.conversation else (0, Tokens())
        return Consultation(self.settings.model, self.end.ending, str(self.end), rounds, tokens, self.files_sent)
