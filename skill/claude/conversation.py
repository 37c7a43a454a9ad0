"""One conversation through the `anthropic` SDK, within limits on rounds, tokens and time."""

import multiprocessing
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

import anthropic
import httpx2
from anthropic.types import Message, MessageParam, TextBlockParam, ToolParam, ToolResultBlockParam, ToolUseBlock

from ..claude_settings import Ended, Ending, Settings, Tokens

# Room for some thought and for a few hundred new lines.
LONGEST_REPLY = 32_000
SHORTEST_REPLY = 2_000
# Code takes about three bytes a token. Erring high keeps a request within the limit.
BYTES_PER_TOKEN = 2

OUT_OF_TIME = "The budget ended before Claude had finished. Raise --budget for more."
_STOPS: dict[str | None, tuple[Ending, str]] = {
    None: ("connection", "Claude's reply broke off, and was not used. Check the connection, and run again."),
    "refusal": ("refusal", "Claude declined to work on this script."),
    "max_tokens": ("truncated", f"Claude's reply was truncated at {LONGEST_REPLY:,} tokens, and was not used."),
    "model_context_window_exceeded": (
        "truncated",
        "The conversation outgrew the model's context window. Choose another --claude-model.",
    ),
}


def _explained(error: anthropic.AnthropicError) -> Ended:
    if isinstance(error, anthropic.APIConnectionError):
        return Ended("connection", f"The connection to Claude failed ({error}). Check it, and run again.")
    if not isinstance(error, anthropic.APIStatusError):
        return Ended("credentials", f"The credentials for Claude cannot be used ({error}). Set ANTHROPIC_API_KEY.")
    # An error in mid-stream comes under status 200.
    status, said = error.status_code, " ".join(str(error.api_message or error).split())[:300]
    if status == 429 or error.type == "rate_limit_error":
        return Ended("rate limit", f"Your rate limit for Claude is reached (429: {said}). Run again later.")
    if status == 529 or error.type == "overloaded_error":
        return Ended("overloaded", f"Claude is overloaded (529: {said}). Run again later.")
    if status in (401, 403):
        return Ended("credentials", f"The credentials were rejected ({status}: {said}). Check ANTHROPIC_API_KEY.")
    remedy = " Check --claude-model." if status == 404 else ""
    return Ended("error", f"The request to Claude failed ({error.type or status}: {said}).{remedy}")


def _tokens_of(reply: Message | None) -> Tokens:
    if reply is None:
        return Tokens()
    usage = reply.usage
    cached = usage.cache_creation_input_tokens or 0, usage.cache_read_input_tokens or 0
    return Tokens(usage.input_tokens, *cached, usage.output_tokens)


class Conversation:
    def __init__(self, settings: Settings, instructions: str, tools: Sequence[ToolParam]) -> None:
        self.settings, self.instructions, self.tools = settings, instructions, tools
        self.messages: list[MessageParam] = []
        self.rounds = 0
        self.tokens = Tokens()
        self.context = len(f"{instructions}{tools}") // BYTES_PER_TOKEN  # tokens that the next request repeats
        self.reply: Message | None = None  # as far as it has arrived
        try:
            self.client = anthropic.Anthropic()
        except anthropic.AnthropicError as error:
            raise _explained(error) from error
        except (httpx2.InvalidURL, ValueError, ImportError) as error:
            raise Ended(
                "error", f"Claude cannot be reached ({error}). Check ANTHROPIC_BASE_URL and proxies."
            ) from error
        if not (self.client.api_key or self.client.auth_token or self.client.credentials):
            raise Ended("credentials", "Claude was not asked, since there are no credentials. Set ANTHROPIC_API_KEY.")

    def ask(self, content: Sequence[TextBlockParam | ToolResultBlockParam], seconds: float) -> list[ToolUseBlock]:
        """Send a message, and return the tools that Claude calls in reply. Nothing of an incomplete reply is used."""
        room = self._room(content)
        self.messages.append({"role": "user", "content": content})
        self.rounds += 1
        self._wait(min(room, LONGEST_REPLY), seconds)
        reply = self.reply
        reason = reply.stop_reason if reply else None
        if reason == "max_tokens" and room < LONGEST_REPLY:
            raise self._out_of_tokens()
        if reply is None or reason not in ("end_turn", "tool_use"):
            raise Ended(*_STOPS.get(reason, ("error", f"Claude's reply ended with {reason!r}, and was not used.")))
        self.context = _tokens_of(reply).total
        # Whole, since the service wants its blocks of thought back unchanged.
        self.messages.append({"role": "assistant", "content": reply.content})
        return [block for block in reply.content if block.type == "tool_use"]

    def check_limits(self, content: object, seconds: float) -> None:
        """End the conversation if another request would exceed a limit."""
        if self.rounds >= self.settings.rounds:
            raise Ended("rounds", "Claude reached the limit on rounds. Raise --claude-rounds for more.")
        if self._room(content) < SHORTEST_REPLY:
            raise self._out_of_tokens()
        if seconds <= 0:
            raise Ended("time", OUT_OF_TIME)

    def _room(self, content: object) -> int:
        """Count the tokens that are left for a reply."""
        return self.settings.tokens - self.tokens.total - self.context - len(str(content).encode()) // BYTES_PER_TOKEN

    def _out_of_tokens(self) -> Ended:
        return Ended("tokens", f"Claude needs more than {self.settings.tokens:,} tokens. Raise --claude-tokens.")

    def _wait(self, max_tokens: int, seconds: float) -> None:
        """Wait for a reply in a thread, since the SDK's time-out covers neither pauses before retries nor pings."""
        self.reply = None
        try:
            with ThreadPool(1) as pool:
                pool.apply_async(self._stream, (max_tokens,)).get(seconds)
        except multiprocessing.TimeoutError:
            raise Ended("time", OUT_OF_TIME) from None
        except anthropic.AnthropicError as error:
            raise _explained(error) from error
        except ValueError as error:
            message = f"The exchange with Claude is malformed ({type(error).__name__}). Check the key, and run again."
            raise Ended("error", message) from error
        finally:
            self.tokens += _tokens_of(self.reply)

    def _stream(self, max_tokens: int) -> None:
        with self.client.messages.stream(
            model=self.settings.model,
            max_tokens=max_tokens,
            system=[{"type": "text", "text": self.instructions, "cache_control": {"type": "ephemeral"}}],
            tools=self.tools,
            messages=self.messages,
            cache_control={"type": "ephemeral"},  # this mark moves to the end of each request
        ) as stream:
            for event in stream:
                if event.type == "message_start" or self.reply:
                    self.reply = stream.current_message_snapshot

    def close(self) -> None:
        self.client.close()
